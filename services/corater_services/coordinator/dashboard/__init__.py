"""The pages that combine several domains: the overview, one prompt and one essay."""
