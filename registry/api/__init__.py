"""The registry's REST API, and the base classes that the metrics API also uses."""
