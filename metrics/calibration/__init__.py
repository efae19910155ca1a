"""How large each version really is on each model, as usage shows it."""
