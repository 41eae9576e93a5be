"""Agreement between human and machine scores, for evaluation and for monitoring in service."""
