"""Changes, the gate, releases, canaries and rollback."""
