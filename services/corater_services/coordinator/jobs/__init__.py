"""Scoring jobs: the queue in SQL, dispatch to the workers, and recording their results."""
