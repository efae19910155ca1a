"""The weekly report, the watch's verdicts, and alerts."""

from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.response import Response

from metrics.api.structs import schema_of
from metrics.models import Alert, Verdict
from metrics.reports import editions
from metrics.reports.formats import FORMATS
from metrics.reports.report import Report
from metrics.reports.scope import Scope
from metrics.reports.weeks import Week
from prefixledger.errors import BadInput
from registry import access
from registry.api.base import ApiView, Request
from registry.api.paging import RowPages
from registry.api.schema import call


class ReportQuery(serializers.Serializer):
    prefix = serializers.CharField(default="")
    team = serializers.CharField(default="")
    revision = serializers.IntegerField(
        default=None, min_value=1, max_value=10**9, help_text="A kept revision; 1 is what was sent."
    )


class WeeklyReport(ApiView):
    @call("get_weekly_report", schema_of(Report), query=ReportQuery)
    def get(self, request: Request, week: str) -> HttpResponse:
        """What moved the hit rate and the bill in an ISO week.

        `week` is as `2026-W52`, `last` or `current`, and may end in `.csv`, `.md` or `.html`.
        """
        name, _, ending = week.partition(".")
        if ending not in ("", "json", *FORMATS):
            raise BadInput(f"may end in .json, .{', .'.join(FORMATS)}", "week")
        query = self.query(ReportQuery)
        revision = query.pop("revision")
        report = editions.report(Scope.named(request.actor, **query), Week.parse(name), revision)
        if form := FORMATS.get(ending):
            return form.response(report)
        return Response(report)


class VerdictRow(serializers.ModelSerializer):
    release_number = serializers.IntegerField(source="release.number")
    summary = serializers.CharField(source="__str__")

    class Meta:
        model = Verdict
        exclude = ["calls"]


class Verdicts(ApiView):
    pagination_class = RowPages

    @call("list_verdicts", VerdictRow(many=True))
    def get(self, request: Request, name: str) -> Response:
        """The watch's verdict on each release that has had calls, newest first."""
        rows = Verdict.objects.filter(release__prefix=access.get_prefix(request.actor, name))
        return self.page(rows.select_related("release").order_by("-pk"), VerdictRow)


class AlertRow(serializers.ModelSerializer):
    prefix = serializers.CharField()

    class Meta:
        model = Alert
        fields = ["id", "kind", "prefix", "release", "subject", "text", "created_at"]


class Alerts(ApiView):
    @call("list_alerts", AlertRow(many=True))
    def get(self, request: Request) -> Response:
        """Alerts about the prefixes that you may read, newest first."""
        rows = Alert.objects.filter(prefix__in=access.prefixes(request.actor))
        return self.page(rows.select_related("prefix"), AlertRow)
