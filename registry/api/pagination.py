"""Pagination. Every list is returned as `{results, next}`."""

import re
from typing import Any

from rest_framework import pagination
from rest_framework.exceptions import NotFound
from rest_framework.response import Response


class ResultsPagination(pagination.BasePagination):
    get_next_link: Any

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        link = {"type": "string", "format": "uri", "nullable": True}
        properties = {"results": schema, "next": link}
        return {"type": "object", "required": list(properties), "properties": properties}


class NewestFirstPagination(ResultsPagination, pagination.CursorPagination):
    """Uses a cursor, so that a new row never shifts the later pages."""

    ordering = "-id"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000

    def decode_cursor(self, request: Any) -> Any:
        cursor = super().decode_cursor(request)
        if cursor and not re.fullmatch("[0-9]{1,19}", str(cursor.position or 0)):
            raise NotFound(self.invalid_cursor_message)
        return cursor


class OffsetPagination(ResultsPagination, pagination.LimitOffsetPagination):
    """Pages rows that are computed, and keeps their order."""

    default_limit = 1000
    max_limit = 10_000

    def paginate_queryset(self, queryset: Any, request: Any, view: Any = None) -> list[Any]:
        """Read one extra row to learn if there are more. A count would run the query twice."""
        self.request = request
        self.limit = limit = self.get_limit(request) or self.default_limit
        self.offset = offset = min(self.get_offset(request), 2**31)
        rows = list(queryset[offset : offset + limit + 1])
        self.count = offset + len(rows)
        return rows[:limit]
