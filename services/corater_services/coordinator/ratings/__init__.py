"""Human ratings, scoring policies, appeals and overrides: how a final score is decided."""
