"""The entry point. Worker processes cannot import this module, so the code is in `measure`."""

from benchmarks.holding.measure import main

main()
