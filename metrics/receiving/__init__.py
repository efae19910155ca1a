"""Taking usage in, from REST, OpenTelemetry and uploads."""
