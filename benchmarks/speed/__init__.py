"""Speed and memory through every interface. docs/speed.md has the method and the results."""
