"""The errors that a caller can act on."""


class BadInput(ValueError):
    """Input that cannot be used. `field` says where, as in `system[0].text`."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.field = field

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class RequestFailed(Exception):
    """A well-formed request that was turned down, or that nobody answered."""
