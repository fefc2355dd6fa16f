"""Django's settings, derived from the variables in config.py."""

import os
import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import django_stubs_ext

from webapp.config import load_config
from webapp.lib.assets import version_of
from webapp.lib.body_limit import MAX_UPLOAD_BYTES
from webapp.lib.db import postgres, sqlite
from webapp.lib.storage import storage_settings

django_stubs_ext.monkeypatch()

# A checkout has templates/ and static/ beside the package. The wheel has them inside it.
_PACKAGE = Path(__file__).parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent
CONFIG = load_config()
SECRET_KEY = CONFIG.secret_key
DEBUG = CONFIG.debug

INSTALLED_APPS = [
    "webapp.cli",  # First, for its `runserver`.
    "webapp.accounts",
    "webapp.forges",
    "webapp.providers",
    "webapp.repos",
    "webapp.environments",
    "webapp.threads",
    "webapp.files",
    "webapp.reviews",
    "webapp.pulls",
    "webapp.comparisons",
    "webapp.notifications",
    "webapp.webhooks",
    "webapp.slack",
    "webapp.evals",
    "webapp.saved_tasks",
    "webapp.oversight",
    "webapp.api",
    "webapp.operations",
    "django.contrib.admin.apps.SimpleAdminConfig",  # Only webapp.backoffice registers models.
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.github",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "ninja",
]
MIDDLEWARE = [
    "webapp.operations.probes.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "webapp.lib.views.refuse_signed_out_htmx",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "webapp.accounts.page_team.PageTeamMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "webapp.urls"
ASGI_APPLICATION = "webapp.asgi.application"
TIME_ZONE = "UTC"
USE_I18N = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Data

DATABASES: dict[str, Any]
if CONFIG.database_url:
    DATABASES = {"default": postgres.database_settings(CONFIG.database_url)}
    # By this name a restore or a change of key finds the processes that are still running.
    _process = f"treadle {os.getpid()} {socket.gethostname()}"
    DATABASES["default"]["OPTIONS"]["application_name"] = _process
else:
    DATABASES = {"default": sqlite.database_settings(CONFIG.home / "treadle.sqlite3")}
MEDIA_ROOT = CONFIG.home / "storage"
STORAGES = storage_settings(CONFIG.storage_url)

# Wake-ups

# A Redis that is frozen accepts connections, and never answers.
REDIS_TIMEOUTS: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": 3}
CHANNEL_LAYERS: dict[str, Any]
if CONFIG.redis_url:
    CELERY_BROKER_URL = CONFIG.redis_url
    CELERY_WORKER_PREFETCH_MULTIPLIER = 1
    CELERY_WORKER_DISABLE_PREFETCH = True  # Or a turn could wait behind one that takes an hour.
    CELERY_BROKER_TRANSPORT_OPTIONS = REDIS_TIMEOUTS | {"max_retries": 0}
    if CONFIG.redis_url.startswith("rediss:"):  # Celery's default is to accept any certificate.
        CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [{"address": CONFIG.redis_url, **REDIS_TIMEOUTS}]},
        }
    }
else:
    CELERY_BROKER_URL = "memory://localhost/"
    CELERY_WORKER_PREFETCH_MULTIPLIER = 0
    CELERY_BROKER_TRANSPORT = "webapp.lib.memory_broker:Transport"
    CHANNEL_LAYERS = {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}
CELERY_IMPORTS = ["webapp.workers.tasks"]
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # The sweeper makes up for a lost wake-up.
CELERY_WORKER_CONSUMER = "webapp.workers.consumer:Consumer"
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = CONFIG.concurrency
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

# Pages

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "webapp.accounts.context.frame",
            ],
            "builtins": ["webapp.accounts.templatetags.page_team"],
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
STATICFILES_DIRS = [_ASSETS / "static"]
# The version is in the folder, so that it also covers the modules that scripts import.
STATIC_URL = f"/static/{version_of(STATICFILES_DIRS[0])}/"
SERVESTATIC_USE_FINDERS = True  # So that there is no collectstatic step.
SERVESTATIC_MAX_AGE = 0 if DEBUG else 3600  # No longer, since libraries' files have no version.

# Sign-in

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    f"webapp.accounts.backends.{'NoPassword' if CONFIG.sso_only else 'Password'}Backend"
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
SESSION_ENGINE = "webapp.accounts.sessions"
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "webapp.accounts.adapter.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_LOGIN_ON_PASSWORD_RESET = True
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_DEFAULT_HTTP_PROTOCOL = "https" if CONFIG.public_url.startswith("https:") else "http"
ACCOUNT_RATE_LIMITS = {"login_failed": "10/m/ip,5/5m/key", "reset_password": "20/m/ip,5/h/key"}
ALLAUTH_TRUSTED_PROXY_COUNT = CONFIG.proxy_count
PASSWORD_RESET_TIMEOUT = 24 * 3600
SOCIALACCOUNT_ADAPTER = "webapp.accounts.sso.SocialAdapter"
SOCIALACCOUNT_PROVIDERS = CONFIG.sso_providers()
SOCIALACCOUNT_REQUESTS_TIMEOUT = 15
# Rate limits are counted here, so it is shared. It is not sealed, and must hold no secret.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "accounts_cacheentry",
        "OPTIONS": {"MAX_ENTRIES": 20_000},
    }
}

# Mail

DEFAULT_FROM_EMAIL = CONFIG.mail_from
EMAIL_BACKEND = f"django.core.mail.backends.{'smtp' if CONFIG.smtp_url else 'console'}.EmailBackend"
if CONFIG.smtp_url:
    _smtp = urlsplit(CONFIG.smtp_url)
    EMAIL_HOST = _smtp.hostname
    EMAIL_PORT = _smtp.port or {"smtp": 25, "smtp+tls": 587, "smtps": 465}[_smtp.scheme]
    EMAIL_HOST_USER = unquote(_smtp.username or "")
    EMAIL_HOST_PASSWORD = unquote(_smtp.password or "")
    EMAIL_USE_TLS = _smtp.scheme == "smtp+tls"
    EMAIL_USE_SSL = _smtp.scheme == "smtps"
    EMAIL_TIMEOUT = 15

# Browser security

PUBLIC_URL = CONFIG.public_url.rstrip("/")
# Where links in comments and mail lead. `treadle up` sets it to the address that it serves.
SITE_URL = PUBLIC_URL or "http://127.0.0.1:8000"
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *CONFIG.allowed_hosts.replace(",", " ").split()]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_UPLOAD_BYTES  # body_limit.py limits most requests to far less.
# Cookies ignore ports, so the default names would clash with other projects on localhost.
SESSION_COOKIE_NAME = "treadle_session"
CSRF_COOKIE_NAME = "treadle_csrf"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "blob:"],
        "frame-src": ["'self'", f"*.{CONFIG.preview_domain or 'localhost'}:*"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"ours": {"()": "webapp.lib.log_format.formatter", "style": CONFIG.log_format}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ours"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # Only our loggers get more verbose. Libraries would log URLs, which hold search terms.
        "webapp": {"level": CONFIG.log_level.upper()},
    },
}
