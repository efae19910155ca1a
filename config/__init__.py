"""The Django project: settings, URLs, the web server, Celery and `prefixledger-server`."""
