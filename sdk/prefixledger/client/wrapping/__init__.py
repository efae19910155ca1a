"""Recording the calls of a provider's SDK without changing them."""
