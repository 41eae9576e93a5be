"""Stored essays, the sittings that group them, and the log of changes to their outcomes."""
