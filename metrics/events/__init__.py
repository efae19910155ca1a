"""Stored model calls: writing, merging, attributing and pricing them."""
