"""Five weeks of simulated history, made through the same gate and ingest as real history."""
