"""Adapters to other systems. They use the public client and schemas, never the database."""
