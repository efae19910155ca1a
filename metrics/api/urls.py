from django.urls import path

from metrics.api import billed, diff, figures, prices, reports, sources, usage

urlpatterns = [
    path("diff", diff.Diff.as_view()),
    path("hit-rate", figures.HitRate.as_view()),
    path("misses", figures.Misses.as_view()),
    path("prefixes/<str:name>/stragglers", figures.Stragglers.as_view()),
    path("rollouts/<int:id>/share", figures.RolloutShare.as_view()),
    path("reports/weekly/<str:week>", reports.WeeklyReport.as_view()),
    path("prefixes/<str:name>/verdicts", reports.Verdicts.as_view()),
    path("alerts", reports.Alerts.as_view()),
    path("usage", usage.UsageView.as_view()),
    path("usage/litellm", usage.LiteLLMView.as_view()),
    path("usage/otlp/v1/traces", usage.TracesView.as_view()),
    path("usage/batches/<uuid:batch>", sources.BatchDetail.as_view()),
    path("usage/sources", sources.Feeds.as_view()),
    path("usage/billed", billed.Billed.as_view()),
    path("usage/coverage", billed.CoverageView.as_view()),
    path("mappings", sources.Mappings.as_view()),
    path("mappings/<int:pk>", sources.MappingDetail.as_view()),
    path("prices", prices.Prices.as_view()),
    path("prices/<int:pk>", prices.PriceDetail.as_view()),
]
