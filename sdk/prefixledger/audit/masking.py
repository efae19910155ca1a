"""Hides the credentials that a request's own text, tools and settings can hold."""

import re

_SECRET_NAME = (
    r"authorization|api[-_]?key|[-_]token|secret|password|cache_salt|(?:isolation|extra)_key"
)
_SECRETS = re.compile(
    r"(?:(?<![\w-])|(?<=\\n))(?:sk-|gsk_|xai-|gh[pousr]_|github_pat_|xox[abp]-|hf_|AIza|A[KS]IA|eyJ)"
    r"(?P<known>(?=[\w.-]{0,60}[0-9A-Z])[\w.-]{12,})"
    r"|Bearer (?P<bearer>(?=[A-Za-z]{0,60}[\d._~+/=-][\w])[\w.~+/=-]{6,})"
    rf'|(?i:{_SECRET_NAME})(?P<escape>\\?)"\s?:\s?(?P=escape)"(?P<quoted>[^"\\\n]+)'
    rf"|(?i:{_SECRET_NAME})\s?[:=]\s?(?P<assigned>(?=[\w.~+/=-]{{0,60}}\d)[\w.~+/=-]{{8,}})"
    r"|[?&]key=(?P<query>[\w-]{8,})"
)
_HEADERS = re.compile(r'"(?:extra_)?headers":\{[^{}]*\}')
_HEADER_VALUE = re.compile(r'(?<=":")(?P<value>[^"\\]+)')


def mask_secrets(text: str) -> str:
    """Replace each character of a credential with a star, so that offsets stay the same."""
    text = _HEADERS.sub(lambda headers: _HEADER_VALUE.sub(_mask_match, headers[0]), text)
    return _SECRETS.sub(_mask_match, text)


def _mask_match(match: re.Match[str]) -> str:
    """In each pattern, the secret is the last group and ends the match."""
    secret = match[match.lastgroup or 0]
    return match[0].removesuffix(secret) + "*" * len(secret)
