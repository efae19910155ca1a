"""The admin's pages that need figures. Importing a module adds its pages to the site."""

from metrics.admin import (  # noqa: F401
    advice,
    calculator,
    diff,
    editor,
    overview,
    prefixes,
    prices,
    releases,
    reports,
    rollouts,
    sources,
    usage,
)
