"""The watch: a verdict on every release, and alerts when the figures turn."""
