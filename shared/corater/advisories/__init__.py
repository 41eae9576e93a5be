"""The rules that hold an essay for a rater, and the messages that say why."""
