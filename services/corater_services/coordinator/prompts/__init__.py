"""Prompt administration: its description, its policy and the model that scores it."""
