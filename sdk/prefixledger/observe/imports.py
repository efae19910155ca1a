"""Waits for the program to import a module.

Importing it ourselves would slow the program's start, and `httpx2.alias_httpx()` would then fail.
"""

import sys
from collections.abc import Callable, Collection
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

OnImport = Callable[[ModuleType], None]


def call_on_import(names: Collection[str], on_import: OnImport) -> None:
    """Call `on_import` with each of these modules: now if it is loaded, or else once it is."""
    sys.meta_path.insert(0, WatchingFinder(names, on_import))
    for name in names:
        if sys.modules.get(name):
            on_import(import_module(name))  # This waits if another thread is still loading it.


class WatchingFinder:
    def __init__(self, names: Collection[str], on_import: OnImport) -> None:
        self._names, self._on_import = set(names), on_import

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._names or name in sys.modules:
            return None
        self._names.remove(name)  # So that the other finders answer. Python holds a lock here.
        try:
            spec: Any = find_spec(name)
        finally:
            self._names.add(name)
        if spec and spec.loader:
            spec.loader = WatchingLoader(spec.loader, self._on_import)
        return spec


class WatchingLoader:
    def __init__(self, loader: Any, on_import: OnImport) -> None:
        self._loader, self._on_import = loader, on_import

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._on_import(module)
