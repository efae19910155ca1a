"""The sums that pages and reports read, and the causes of each miss."""
