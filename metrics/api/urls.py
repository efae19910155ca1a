from django.urls import path
from rest_framework.routers import SimpleRouter

from metrics.api import billed, diff, figures, prices, reports, sources, usage, voiding

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("mappings", sources.MappingViewSet, "mapping")
router.register("prices", prices.PriceViewSet, "price")

urlpatterns = [
    *router.urls,
    path("mappings/names", sources.SeenNameListView.as_view()),
    path("diff", diff.DiffView.as_view()),
    path("hit-rate", figures.HitRateView.as_view()),
    path("misses", figures.MissListView.as_view()),
    path("prefixes/<str:name>/stragglers", figures.StragglerListView.as_view()),
    path("rollouts/<int:id>/share", figures.RolloutShareView.as_view()),
    path("reports/weekly/<str:week>", reports.WeeklyReportView.as_view()),
    path("prefixes/<str:name>/verdicts", reports.VerdictListView.as_view()),
    path("alerts", reports.AlertListView.as_view()),
    path("price-list", prices.PriceListView.as_view()),
    path("usage", usage.UsageView.as_view()),
    path("usage/litellm", usage.LiteLLMView.as_view()),
    path("usage/otlp/v1/traces", usage.TracesView.as_view()),
    path("usage/batches/<uuid:batch>", sources.BatchDetailView.as_view()),
    path("usage/uploads", voiding.UploadListView.as_view()),
    *(
        path(f"{route}/{verb}", view.as_view(), {"voided": verb == "void"})
        for route, view in (
            ("usage/batches/<uuid:batch>", voiding.VoidBatchView),
            ("usage/uploads/<uuid:upload>", voiding.VoidUploadView),
            ("usage/tokens/<int:id>", voiding.VoidPeriodView),
        )
        for verb in ("void", "restore")
    ),
    path("usage/sources", sources.FeedListView.as_view()),
    path("usage/billed", billed.BilledUsageView.as_view()),
    path("usage/coverage", billed.CoverageView.as_view()),
]
