"""What agents are served, and the cache that repeats those answers."""
