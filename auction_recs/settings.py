"""Django's settings, read from the environment. docs/settings.md lists the variables."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zlib import crc32

import django_stubs_ext
import environ
from django.utils.functional import lazy

from auction_recs.broker.configuration import parse_broker_url
from auction_recs.embedded.servers import Postgres, Valkey
from auction_recs.environment import validate_environment
from auction_recs.home import get_default_cache, get_default_home, load_or_create_secret
from auction_recs.options import DeploymentOptions
from recommender.option_parsing import OptionError, read_options

django_stubs_ext.monkeypatch()  # lets ModelAdmin[Listing] and the like be evaluated

try:
    validate_environment()
except OptionError as error:
    sys.exit(str(error))  # Celery and the web server would print an exception's traceback
options = read_options(DeploymentOptions)

# Overrides of the environment for `recommender.conf.get_settings`, such as {"N_SEARCHES": 4}.
AUCTION_RECS: dict[str, object] = {}

PACKAGE_DIR = Path(__file__).resolve().parent
HOME_DIR = Path(options.home or get_default_home()).expanduser().resolve()
CACHE_DIR = Path(options.cache or get_default_cache()).expanduser().resolve()

# Native libraries read these when first imported. Their thread pools would compete with the
# other web processes, and do not survive a worker's fork.
os.environ.setdefault("NUMBA_CACHE_DIR", str(CACHE_DIR / "kernels"))
for variable_name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable_name, "1")

# Security

DEBUG = options.debug
# Lazy, so that commands that need no secret write nothing to the home.
SECRET_KEY = options.secret_key or lazy(cache(load_or_create_secret), str)(HOME_DIR / "secret-key")
ALLOWED_HOSTS = [*options.allowed_hosts, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = list(options.trusted_origins)
if options.tls_proxy:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SESSION_COOKIE_SECURE = True
    CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$"]  # probes bypass the proxy
    SECURE_HSTS_SECONDS = options.hsts_seconds
    SECURE_HSTS_INCLUDE_SUBDOMAINS = options.hsts_subdomains
    SECURE_HSTS_PRELOAD = options.hsts_subdomains

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{check}Validator"}
    for check in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"

# Web

INSTALLED_APPS = [
    "auction_recs",
    "unfold",
    "unfold.contrib.filters",
    "unfold.contrib.forms",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_celery_beat",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "recommender",
    "evaluation",
]

MIDDLEWARE = [
    "auction_recs.middleware.create_probe_host_override",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "auction_recs.middleware.create_api_dispatcher",  # API calls skip everything below
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "auction_recs.error_views.create_method_error_renderer",
]
CSRF_FAILURE_VIEW = "auction_recs.error_views.handle_csrf_failure"

ROOT_URLCONF = "auction_recs.urls"
WSGI_APPLICATION = "auction_recs.wsgi.application"

# The wheel holds the templates inside this package; a checkout has them beside it.
TEMPLATES_DIR = PACKAGE_DIR / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATES_DIR if TEMPLATES_DIR.is_dir() else PACKAGE_DIR.parent / "templates"],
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
WHITENOISE_USE_FINDERS = True  # serves each app's static/ with no collectstatic

TIME_ZONE = options.time_zone

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    # With no default authentication, a view without permission classes denies every request.
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "URL_FORMAT_OVERRIDE": None,  # `format` is a listing filter
}

SPECTACULAR_SETTINGS = {
    "TITLE": "auction-recs",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

UNFOLD = {
    "SITE_TITLE": "auction-recs",
    "SITE_HEADER": "auction-recs",
    "SITE_SYMBOL": "gavel",
    "DASHBOARD_CALLBACK": "recommender.admin.overview.build_dashboard_context",
    "GLOBAL_CALLBACK": "recommender.admin.navigation.build_global_context",
    "SIDEBAR": {"navigation": "recommender.admin.navigation.build_sidebar"},
    "STYLES": [f"{STATIC_URL}console/console.css"],
    "SCRIPTS": [f"{STATIC_URL}console/{name}.js" for name in ("console", "polling")],
}

# Storage

SERVICE_USER = options.service_user
DATABASE_URL = os.environ.get("DATABASE_URL")
EMBEDDED_DATABASE = None if DATABASE_URL else Postgres(HOME_DIR, CACHE_DIR, SERVICE_USER)
AUTO_MIGRATE = options.auto_migrate  # the embedded database only

database: dict[str, Any] = (
    EMBEDDED_DATABASE.django_settings
    if EMBEDDED_DATABASE
    else environ.Env.db_url_config(DATABASE_URL)
)
DATABASES = {
    "default": {
        **database,
        "ENGINE": "auction_recs.database",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "connect_timeout": 3,
            # Without these, a query to an unreachable server blocks for 15 minutes.
            "tcp_user_timeout": 30_000,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            **database.get("OPTIONS", {}),
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"


def _build_storage_settings() -> dict[str, Any]:
    if bucket := options.s3_bucket:
        endpoint = options.s3_endpoint or None
        return {
            "BACKEND": "auction_recs.s3_storage.S3Storage",
            "OPTIONS": {"bucket_name": bucket, "endpoint_url": endpoint, "location": "artifacts"},
        }
    return {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": HOME_DIR / "artifacts"},
    }


STORAGES = {
    "default": _build_storage_settings(),
    "artifacts": _build_storage_settings(),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

# Tasks

broker_url = os.environ.get("BROKER_URL")
EMBEDDED_BROKER = None if broker_url else Valkey(HOME_DIR, CACHE_DIR, SERVICE_USER)
REDELIVER_SECONDS = options.redeliver_seconds


def _derive_broker_prefix() -> str:
    """Return a key prefix that is the same on every node of this installation."""
    name = quote(database["NAME"])  # the prefix is also part of glob patterns
    if EMBEDDED_DATABASE and not EMBEDDED_BROKER:  # every embedded database has the same name
        name = f"home-{crc32(bytes(HOME_DIR)):08x}"
    return f"auction-recs:{name}:"


BROKER_PREFIX = options.broker_prefix or _derive_broker_prefix()
broker = parse_broker_url(EMBEDDED_BROKER.url if EMBEDDED_BROKER else str(broker_url))
CELERY_BROKER_URL = broker.url
# The `celery` command overrides that setting with the untranslated BROKER_URL, but not these.
CELERY_BROKER_READ_URL = CELERY_BROKER_WRITE_URL = broker.url
CELERY_BROKER_CONNECTION_MAX_RETRIES = None  # workers wait for a broker that is down
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "max_retries": 1,  # publishers fail fast
    "interval_start": 0.2,
    "global_keyprefix": BROKER_PREFIX,
    **broker.transport_options,
    # A killed worker's task is redelivered after this long: see auction_recs.broker.task_leases.
    "visibility_timeout": REDELIVER_SECONDS,
    "unacked_restore_interval": max(1, REDELIVER_SECONDS // 6),
    "unacked_restore_throttle": 1,
}
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1}
CELERY_TASK_ACKS_LATE = True
CELERY_TASK_DEFAULT_QUEUE = "default"
CELERY_TASK_QUEUES = {name: {"routing_key": name} for name in ("default", "training", "evaluation")}
CELERY_TASK_ROUTES = {
    "recommender.retrain": "training",
    "recommender.train_stage": "training",
    "recommender.rebuild_*": "training",
    "recommender.compact": "training",
    "recommender.redact_versions": "training",
    "recommender.compute_batch_shards": "evaluation",
    "evaluation.divide_run": "evaluation",
    "evaluation.play_shard": "evaluation",
}
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False  # a new channel counts the running tasks
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_BEAT_SCHEDULER = "recommender.services.schedules.beat:ValidatingScheduler"
CELERY_BEAT_SYNC_EVERY = 1  # saves each sending at once, so that a restart does not repeat it
CELERY_TIMEZONE = TIME_ZONE

LOG_LEVEL = options.log_level.upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": LOG_LEVEL},
    "loggers": {"django": {"level": LOG_LEVEL}, "django.request": {"level": "ERROR"}},
}
