"""What stands between Granian and Django, so that no request can take what another one needs."""
