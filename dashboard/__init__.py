"""Every page of the admin, with its templates and static files."""
