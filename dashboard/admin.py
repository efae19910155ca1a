"""Django imports this module at start-up. It loads the pages, which add themselves to the site.

A plain `@admin.register(Model)` here gives admins Django's standard pages for that model. Those
write straight to the table, so they skip the gate, the audit log and the fetch cache.
"""

from importlib import import_module
from pkgutil import iter_modules

from dashboard import pages

for module in iter_modules(pages.__path__, "dashboard.pages."):
    import_module(module.name)
