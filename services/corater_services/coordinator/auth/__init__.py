"""API keys, browser sessions, and every permission rule."""
