"""Stateless workers: each takes a batch from a queue, runs one stage on it, and passes it on."""
