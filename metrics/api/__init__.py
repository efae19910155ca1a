"""The REST API for reporting usage and for reading figures."""
