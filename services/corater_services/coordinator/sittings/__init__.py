"""Sittings: their forms, candidates' results, closing and reports. `essays` has their counts."""
