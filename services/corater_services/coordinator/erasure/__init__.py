"""Erasing essays, on request and at the end of the retention period."""
