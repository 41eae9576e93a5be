"""Evaluate a model before launch: its agreement with raters, and whether it passes acceptance."""
