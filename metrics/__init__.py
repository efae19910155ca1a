"""What prompts cost: usage, hit rates, forecasts, reports and alerts."""
