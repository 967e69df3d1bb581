"""The shop's settings. Like most, they read DATABASE_URL once, when they are imported."""

import dj_database_url

DATABASES = {"default": dj_database_url.config(conn_max_age=600)}
INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
