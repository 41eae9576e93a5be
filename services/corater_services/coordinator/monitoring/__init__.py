"""Drift tests, their alarms, and agreement statistics for the API and Prometheus."""
