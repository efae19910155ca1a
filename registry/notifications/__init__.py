"""Email, Slack and webhook messages, sent through an outbox."""
