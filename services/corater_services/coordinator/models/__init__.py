"""Stored models, which of them scores each prompt, and the instructions shown to raters."""
