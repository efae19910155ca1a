"""The weekly report: what moved the hit rate and the bill, and why."""
