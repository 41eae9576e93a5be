"""The model file, its manifest, and the migrations between its formats."""
