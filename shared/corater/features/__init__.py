"""The names, families, units and descriptions of the features that the stages compute."""
