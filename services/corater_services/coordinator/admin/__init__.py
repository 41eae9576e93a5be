"""Routes that manage the whole service: API keys, the audit log and the result stream."""
