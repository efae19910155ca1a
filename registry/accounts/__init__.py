"""People, teams, tokens and signing in."""
