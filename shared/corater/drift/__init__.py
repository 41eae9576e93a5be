"""Detect whether a model in service still behaves as it did in cross-validation."""
