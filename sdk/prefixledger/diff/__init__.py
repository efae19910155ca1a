"""Where two prompts first differ, what changed, and what that costs."""
