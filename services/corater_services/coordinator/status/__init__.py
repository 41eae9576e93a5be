"""The service's health checks, status and Prometheus metrics."""
