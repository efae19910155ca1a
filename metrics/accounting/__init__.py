"""What is known of each call: its release, its misses and their causes, and its price."""
