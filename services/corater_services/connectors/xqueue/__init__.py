"""An external grader for Open edX: it pulls essays from an XQueue, and returns final scores."""
