"""The Django app that holds prefixes and their versions, and decides what is released."""
