"""The `corater` command."""
