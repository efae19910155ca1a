from django.urls import path, re_path
from drf_spectacular.views import SpectacularJSONAPIView
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.routers import SimpleRouter

from registry.api import (
    accounts,
    audit,
    changes,
    fetch,
    fragments,
    grants,
    notifications,
    prefixes,
    problems,
    releases,
    versions,
)

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("prefixes", prefixes.PrefixViewSet, "prefix")
router.register("prefixes/<str:name>", releases.ReleaseViewSet, "release")
router.register("prefixes/<str:name>/grants", grants.PrefixGrantViewSet, "prefix-grant")
router.register("changes", changes.ChangeViewSet, "change")
router.register("fragments", fragments.FragmentViewSet, "fragment")
router.register("fragments/<str:name>/grants", grants.FragmentGrantViewSet, "fragment-grant")
router.register("rollouts", fragments.RolloutViewSet, "rollout")
router.register("users", accounts.UserViewSet, "user")
router.register("tokens", accounts.TokenViewSet, "token")
router.register("destinations", notifications.DestinationViewSet, "destination")
router.register("deliveries", notifications.DeliveryViewSet, "delivery")

openapi_view = SpectacularJSONAPIView.as_view(content_negotiation_class=DefaultContentNegotiation)

urlpatterns = [
    path("versions/<str:id>", fetch.VersionByIdView.as_view()),
    path("prefixes/<str:name>/environments/<str:environment>", fetch.EnvironmentView.as_view()),
    path("prefixes/<str:name>/versions/<int:number>", fetch.VersionByNumberView.as_view()),
    path("prefixes/<str:name>/versions", versions.VersionListView.as_view()),
    path("prefixes/<str:name>/environments/<str:environment>/blame", versions.BlameView.as_view()),
    *router.urls,
    path("teams", accounts.TeamViewSet.as_view({"get": "list"})),
    # A team's name may hold a slash.
    re_path("^teams/(?P<name>.*[^/])$", accounts.TeamViewSet.as_view({"put": "update"})),
    path("audit", audit.AuditListView.as_view()),
    path("audit.csv", audit.AuditExportView.as_view()),
    path("openapi.json", openapi_view),
    re_path("", problems.answer_not_found),
]
