"""corater's programs: the coordinator, the workers and the command line."""
