"""Prefixes, their versions and fragments, and who owns them."""
