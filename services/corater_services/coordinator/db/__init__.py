"""The ledger's database: connections, transactions, migrations and the audit log."""
