"""The Django project: settings, URLs, WSGI, Celery and the `prefixledger-server` command."""
