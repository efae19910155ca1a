import os
import secrets
from unittest import mock

with mock.patch.dict(os.environ, PREFIXLEDGER_SECRET_KEY=secrets.token_urlsafe(48)):
    from config.settings import *  # noqa: F403

CELERY_BROKER_URL = "memory://"
CELERY_BROKER_TRANSPORT = None
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# No server is there, so a test that lacks the throwaway cluster's fixture cannot reach a real one.
DATABASES["default"]["HOST"] = "/nonexistent"  # noqa: F405
