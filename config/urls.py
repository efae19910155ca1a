from importlib.util import find_spec

from django.urls import include, path
from django.views.generic import RedirectView

from registry.admin.site import site

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", site.urls),
    path("accounts/", include("allauth.urls")),
]
for app in ("metrics", "registry"):  # The registry's come last: they end in a catch-all 404.
    if find_spec(f"{app}.api") and find_spec(f"{app}.api.urls"):
        urlpatterns.append(path("api/v1/", include(f"{app}.api.urls")))
