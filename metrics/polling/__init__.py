"""Providers' organisation usage APIs, and how much of what they bill we can attribute."""
