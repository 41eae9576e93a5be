"""Webhooks: delivering the ledger's events to the URLs that an admin has registered."""
