from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from config.prometheus import PrometheusView

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("accounts/", include("dashboard.account_urls")),
    path("admin/", admin.site.urls),
    path("api/v1/", include("metrics.api.urls")),
    path("api/v1/", include("registry.api.urls")),  # Last, because it ends in a catch-all 404.
    path("metrics", PrometheusView.as_view()),
]
