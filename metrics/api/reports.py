"""The weekly report, the watch's verdicts, and alerts."""

from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.response import Response

from metrics.api.structs import describe_struct
from metrics.models import Alert, Verdict
from metrics.reports import revisions
from metrics.reports.formats import FORMATS
from metrics.reports.schema import Report
from metrics.reports.scope import ReportScope
from metrics.reports.weeks import Week
from prefixledger.errors import BadInput
from registry import access
from registry.api.base import ApiRequest, ApiView
from registry.api.pagination import OffsetPagination
from registry.api.schema import describe_call


class ReportQuerySerializer(serializers.Serializer):
    prefix = serializers.CharField(default="")
    team = serializers.CharField(default="")
    revision = serializers.IntegerField(
        default=None, min_value=1, max_value=10**9, help_text="A kept revision; 1 is what was sent."
    )


class WeeklyReportView(ApiView):
    @describe_call("get_weekly_report", describe_struct(Report), query=ReportQuerySerializer)
    def get(self, request: ApiRequest, week: str) -> HttpResponse:
        """What moved the hit rate and the bill in an ISO week.

        `week` is as `2026-W52`, `last` or `current`, and may end in `.csv`, `.md` or `.html`.
        """
        name, _, ending = week.partition(".")
        if ending not in ("", "json", *FORMATS):
            raise BadInput(f"may end in .json, .{', .'.join(FORMATS)}", "week")
        query = self.parse_query(ReportQuerySerializer)
        revision = query.pop("revision")
        report = revisions.get_report(
            ReportScope.from_names(request.actor, **query), Week.parse(name), revision
        )
        if form := FORMATS.get(ending):
            return form.response(report)
        return Response(report)


class VerdictSerializer(serializers.ModelSerializer):
    release_number = serializers.IntegerField(source="release.number")
    summary = serializers.CharField(source="__str__")

    class Meta:
        model = Verdict
        exclude = ["calls"]


class VerdictListView(ApiView):
    pagination_class = OffsetPagination

    @describe_call("list_verdicts", VerdictSerializer(many=True))
    def get(self, request: ApiRequest, name: str) -> Response:
        """The watch's verdict on each release that has had calls, newest first."""
        rows = Verdict.objects.filter(release__prefix=access.get_prefix(request.actor, name))
        return self.paginate(rows.select_related("release").order_by("-pk"), VerdictSerializer)


class AlertSerializer(serializers.ModelSerializer):
    prefix = serializers.CharField()

    class Meta:
        model = Alert
        fields = ["id", "kind", "prefix", "release", "subject", "text", "created_at"]


class AlertListView(ApiView):
    @describe_call("list_alerts", AlertSerializer(many=True))
    def get(self, request: ApiRequest) -> Response:
        """Alerts about the prefixes that you may read, newest first."""
        rows = Alert.objects.filter(prefix__in=access.list_prefixes(request.actor))
        return self.paginate(rows.select_related("prefix"), AlertSerializer)
