"""What an agent needs: get a prefix, build a request from it, and record the response."""
