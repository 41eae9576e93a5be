"""The records that stages exchange and that the library returns."""
