"""The errors that refuse a request. The API's error `code` is the class name in snake case."""

from typing import Any


class Refusal(Exception):
    status = 400

    def __init__(self, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.extra = extra


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also raised for something that exists but is hidden, so that names do not leak."""

    status = 404


class Conflict(Refusal):
    status = 409


class GateClosed(Conflict):
    def __init__(self, missing: list[str]) -> None:
        super().__init__(" ".join(missing), missing=missing)


class TooLarge(Refusal):
    status = 413
