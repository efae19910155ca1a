"""Observing the model calls of an unchanged agent, from the HTTP traffic that it makes."""
