"""Reading each provider's requests and usage, and what its models accept."""
