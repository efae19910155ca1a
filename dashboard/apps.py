from django.contrib import admin
from django.contrib.admin import apps


class DashboardAdminConfig(apps.AdminConfig):
    """Replaces django.contrib.admin in INSTALLED_APPS, so that `admin.site` is our site."""

    default = False  # It configures Django's admin app, and not the dashboard app.
    default_site = "dashboard.site.DashboardSite"

    def ready(self) -> None:
        super().ready()
        # These libraries' own pages would change how people sign in, with no audit entry.
        libraries = {"auth", "account", "socialaccount"}
        admin.site.unregister([m for m in admin.site._registry if m._meta.app_label in libraries])
