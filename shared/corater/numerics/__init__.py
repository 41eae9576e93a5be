"""Array code that the stages share: cross-validation, ridge regression, hashing, token batches."""
