"""The coordinator: it accepts essays into the ledger, has them scored, and serves the outcomes."""
