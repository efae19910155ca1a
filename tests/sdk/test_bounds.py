import tomllib
from importlib import import_module, metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.docs.pages import ROOT


def lower_bounds(folder):
    listed = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
    return {
        each.name: next((Version(s.version) for s in each.specifier if s.operator == ">="), None)
        for each in map(Requirement, listed)
    }


@pytest.mark.parametrize("folder", [ROOT, ROOT / "sdk"], ids=["server", "library"])
def test_every_dependency_has_a_lower_bound(folder):
    assert [name for name, bound in lower_bounds(folder).items() if not bound] == []


def test_the_versions_in_use_are_the_ones_that_this_run_is_meant_to_test(pytestconfig):
    lowest = ROOT / ".tools/lowest"
    at_bounds = lowest in pytestconfig.getini("pythonpath")

    for name, bound in lower_bounds(ROOT / "sdk").items():
        installed = Version(metadata.version(name))
        assert installed == bound if at_bounds else installed >= bound, name
    for module in ("click", "jinja2", "msgspec", "ruamel.yaml", "urllib3", "yaml"):
        assert Path(import_module(module).__file__).is_relative_to(lowest) == at_bounds, module
