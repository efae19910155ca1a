"""The admin's pages about what is released. Importing a module adds its pages to the site."""

from registry.admin import (  # noqa: F401
    accounts,
    audit,
    changes,
    environments,
    fragments,
    notifications,
    ownership,
    prefixes,
    tokens,
    versions,
)
