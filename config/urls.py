from django.urls import include, path
from django.views.generic import RedirectView

from config.prometheus import MetricsView
from registry.admin.site import site

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("accounts/", include("registry.urls")),
    path("admin/", site.urls),
    path("api/v1/", include("metrics.api.urls")),
    path("api/v1/", include("registry.api.urls")),  # Last, because it ends in a catch-all 404.
    path("metrics", MetricsView.as_view()),
]
