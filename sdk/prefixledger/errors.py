"""The errors that a caller can act on."""


class BadInput(ValueError):
    """Input that cannot be used. `field` says where, as in `system[0].text`."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.field = field

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class TooManyValues(BadInput):
    """JSON or YAML that holds more values than can be decoded in a safe amount of memory."""


class RegistryError(Exception):
    """A call to the registry did not succeed."""


class Unavailable(RegistryError):
    """The registry is down, too slow, or gave an unreadable response. Trying again may help."""


class Refused(RegistryError):
    """The registry refused the request. Trying again will not help."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.code = code
