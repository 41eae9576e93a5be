"""How often a response that the model cannot judge is released, and a genuine one is held."""
