"""Settings. Whatever differs between installations comes from the environment."""

import os
from urllib.parse import urlsplit

import dj_database_url

from config.home import Home


def env(name: str, default: str = "") -> str:
    return os.environ.get(f"PREFIXLEDGER_{name}") or default


PUBLIC_URL = env("PUBLIC_URL", "http://127.0.0.1:8000").rstrip("/")
REPORT_TIME_ZONE = env("REPORT_TIME_ZONE", "UTC")
EVENT_RETENTION_DAYS = int(env("EVENT_RETENTION_DAYS", "0")) or None
GATE_CHECKS: list[str] = []

SECRET_KEY = env("SECRET_KEY") or Home.from_env().secret("secret-key")
ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname, "127.0.0.1", "localhost"]
ROOT_URLCONF = "config.urls"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "config",
    "metrics",
    "registry",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "drf_spectacular",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # Serves the apps' own files, so there is no collectstatic step.

DATABASES = {"default": dj_database_url.config(default="postgresql://")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_USER_MODEL = "registry.User"


REST_FRAMEWORK = {"DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema"}

CELERY_BROKER_URL = "memory://"
CELERY_BEAT_SCHEDULE: dict[str, dict] = {}
