"""The `corater` command as `python -m corater_services`, which is how `corater up` starts it."""

from corater_services.cli.main import main

if __name__ == "__main__":
    main()
