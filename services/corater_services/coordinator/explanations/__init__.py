"""Explanations of machine scores, and feedback for students."""
