"""Measures Prefixledger beside its peers and the machine's limits. Run `make bench`."""
