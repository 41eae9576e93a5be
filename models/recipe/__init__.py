"""Training scripts for the bundled English models. They are not part of the wheel."""
