"""Settings. Whatever differs between installations comes from the environment."""

import os
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import click
import dj_database_url

from config.launcher.home import Home


def read_env(name: str, default: str = "") -> str:
    return os.environ.get(f"PREFIXLEDGER_{name}") or default


def read_number(name: str, default: int) -> int:
    value = read_env(name, str(default))
    if not value.isdecimal():
        raise click.ClickException(f"PREFIXLEDGER_{name} must be a whole number, not {value!r}.")
    return int(value)


def schedule_task(seconds: float, task: str) -> dict[str, Any]:
    # Scheduled messages expire, so that they do not pile up while no worker runs.
    return {task: {"task": task, "schedule": seconds, "options": {"expires": max(seconds, 10)}}}


# Prefixledger

PUBLIC_URL = read_env("PUBLIC_URL", "http://127.0.0.1:8000").rstrip("/")
REPORT_TIME_ZONE = read_env("REPORT_TIME_ZONE", "UTC")
EVENT_RETENTION_DAYS = read_number("EVENT_RETENTION_DAYS", 0) or None
POLL = read_env("POLL")
BODY_TIMEOUT = read_number("BODY_TIMEOUT", 20)
GATE_CHECKS = ["metrics.forecasts.gate.check_lint", "metrics.forecasts.gate.check_budget"]
# The registry raises an alert through this, since it cannot import the metrics app.
ALERT_SENDER = "metrics.watch.alerts.send_alert"

# Django

ROOT_URLCONF = "config.urls"
TIME_ZONE = "UTC"
USE_I18N = False
INSTALLED_APPS = [
    "config",
    "dashboard",  # It comes early, because it replaces templates of the apps below.
    "metrics",
    "registry",
    "dashboard.apps.DashboardAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "chartkick.django",
    "drf_spectacular",
    "heroicons",
    "rest_framework",
]
MIDDLEWARE = [
    "config.middleware.HealthCheckMiddleware",
    "config.middleware.ContentSecurityPolicyMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "config.forms.FormDecodingMiddleware",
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
            "builtins": [
                "django.templatetags.static",
                "heroicons.templatetags.heroicons",
                "dashboard.components.formatting",
                "dashboard.templatetags.ui",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # Serves the apps' own files, so there is no collectstatic step.
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 2**20
# A usage log may hold prompts, so an upload never touches the disk.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = DATA_UPLOAD_MAX_MEMORY_SIZE
DATA_UPLOAD_MAX_NUMBER_FIELDS = 70_000  # The editor posts three for each section.

DATABASES = {
    "default": dj_database_url.config(
        default="postgresql://", conn_max_age=None, conn_health_checks=True
    )
}
# A database that has gone silent must fail requests, not hold their threads for minutes.
DATABASES["default"]["OPTIONS"] = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
    **DATABASES["default"].get("OPTIONS", {}),
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# In the database, so that every web process counts the same failed sign-ins.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

EMAIL_HOST = read_env("EMAIL_HOST")
EMAIL_PORT = read_number("EMAIL_PORT", 587)
EMAIL_HOST_USER = read_env("EMAIL_USER")
EMAIL_HOST_PASSWORD = read_env("EMAIL_PASSWORD")
EMAIL_USE_SSL = EMAIL_PORT == 465
EMAIL_USE_TLS = not EMAIL_USE_SSL and read_env("EMAIL_TLS") != "off"
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = read_env("EMAIL_FROM", f"prefixledger@{urlsplit(PUBLIC_URL).hostname}")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": ["levelname", "name", "process", "message"],
            "rename_fields": {"levelname": "level", "name": "logger"},
            "timestamp": "time",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "_granian": {"handlers": [], "propagate": True},
        **{app: {"level": read_env("LOG_LEVEL", "info").upper()} for app in INSTALLED_APPS[:4]},
    },
}

# Security

SECRET_KEY = read_env("SECRET_KEY") or Home.from_env().secret("secret-key")
ALLOWED_HOSTS = [urlsplit(PUBLIC_URL).hostname or "", "127.0.0.1", "localhost", "[::1]"]
ALLOWED_HOSTS += read_env("ALLOWED_HOSTS").replace(",", " ").split()
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
# Inline styles set the widths of bars. `form-action` would block the redirect to single sign-on.
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
)
if PUBLIC_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    ALLAUTH_TRUSTED_PROXY_COUNT = read_number("PROXY_COUNT", 1)

# Signing in

AUTH_USER_MODEL = "registry.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]
LOGIN_REDIRECT_URL = "admin:index"
ACCOUNT_ADAPTER = "registry.accounts.sign_in.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
SOCIALACCOUNT_ADAPTER = "registry.accounts.sign_in.OidcAdapter"
OIDC_GROUPS_CLAIM = read_env("OIDC_GROUPS_CLAIM", "groups")
if read_env("OIDC_URL"):
    SOCIALACCOUNT_PROVIDERS = {
        "openid_connect": {
            "OAUTH_PKCE_ENABLED": True,
            "APPS": [
                {
                    "provider_id": "sso",
                    "name": "Single sign-on",
                    "client_id": read_env("OIDC_CLIENT_ID"),
                    "secret": read_env("OIDC_CLIENT_SECRET"),
                    "settings": {"server_url": read_env("OIDC_URL")},
                }
            ],
        }
    }

# REST

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["registry.api.auth.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["registry.api.auth.IsPerson"],
    "DEFAULT_PARSER_CLASSES": ["registry.api.formats.StrictJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["registry.api.formats.MsgspecRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "registry.api.formats.JSONNegotiation",
    "DEFAULT_PAGINATION_CLASS": "registry.api.pagination.NewestFirstPagination",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "registry.api.problems.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Prefixledger",
    "VERSION": version("prefixledger-server"),
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_AUTHENTICATION": [],
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {"MappingKindEnum": ["caller", "key"]},
}

# Jobs. Due work lives in tables and a message only wakes a worker, so messages may be lost.

if not os.environ.get("CELERY_BROKER_URL"):  # Celery reads that variable itself.
    CELERY_BROKER_URL = "database"
    CELERY_BROKER_TRANSPORT = "config.broker:DatabaseTransport"
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "polling_interval": 0.1,
    "poll_interval_ms": 100,
    "wait_time_seconds": 1,
    "max_retries": 0,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
HEARTBEAT_FILE = read_env("HEARTBEAT_FILE")
CELERY_DB_REUSE_MAX = 1000
# Ingest has a queue and a worker to itself. See config/workers.py.
INGEST_QUEUE = "celery"
CELERY_TASK_ROUTES = {"metrics.rollups.*": {"queue": INGEST_QUEUE}}
CELERY_TASK_DEFAULT_QUEUE = "slow"
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_CONCURRENCY = read_number("WORKERS", 2)
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_MAX_MEMORY_PER_CHILD = 200_000  # KB. Gives back what a burst of work took.
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"  # No state file for a kill to corrupt.
CELERY_BEAT_SCHEDULE = {
    **schedule_task(2, "metrics.rollups.pipeline.ingest_usage"),
    **schedule_task(15, "registry.tasks.deliver"),
    **schedule_task(15, "registry.releasing.rollout_jobs.run_rollout_jobs"),
    **schedule_task(20, "metrics.tasks.judge_releases"),
    **schedule_task(60, "metrics.tasks.poll_providers"),
    **schedule_task(120, "metrics.tasks.send_reports"),
    **schedule_task(300, "metrics.tasks.check_trends"),
    **schedule_task(3600, "metrics.forecasts.advice.refresh_advice"),
    **schedule_task(3600, "metrics.tasks.clean_up"),
}
