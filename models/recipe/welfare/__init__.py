"""Training code for the classifier that detects welfare disclosures."""
