"""Running the server's processes and its private PostgreSQL."""
