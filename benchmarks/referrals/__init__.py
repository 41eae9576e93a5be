"""The recall, false positive rate and cost of welfare and similarity referrals."""
