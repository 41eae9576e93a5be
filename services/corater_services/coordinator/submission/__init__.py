"""Queueing essays for scoring: by HTTP, by Redis stream, and again for a rescore."""
