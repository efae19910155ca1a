"""Each model's cache rules, and the one cache model that everything else calls."""
