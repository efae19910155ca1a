"""Templates count as imports, which import-linter cannot see."""

import re
from pathlib import Path

import pytest
from django.conf import settings
from django.template import Engine
from django.template.library import import_library

ROOT = Path(__file__).parents[2]
TEMPLATES = ROOT / "dashboard/templates"
LOWER_APPS = ("metrics", "registry")


def list_files(folder, pattern="*"):
    return [path for path in folder.rglob(pattern) if path.is_file()]


@pytest.mark.parametrize("app", LOWER_APPS)
def test_lower_apps_name_no_template_static_file_or_url_of_the_dashboard(app):
    names = [
        path.relative_to(folder).as_posix()
        for folder in (TEMPLATES, ROOT / "dashboard/static")
        for path in list_files(folder)
    ]
    used = re.compile("|".join([*map(re.escape, names), r"""["'](admin:|dashboard/)"""]))
    for path in list_files(ROOT / app, "*.py") + list_files(ROOT / app / "templates"):
        assert not used.findall(path.read_text()), path


def test_lower_apps_templates_compile_without_the_dashboards_tags_and_filters():
    engine = Engine(libraries={})
    templates = [path for app in LOWER_APPS for path in list_files(ROOT / app / "templates")]
    assert templates
    for path in templates:
        engine.from_string(path.read_text())


def test_the_dashboards_builtins_replace_none_of_djangos():
    def list_names(modules):
        libraries = map(import_library, modules)
        return {name for library in libraries for name in [*library.tags, *library.filters]}

    ours = settings.TEMPLATES[0]["OPTIONS"]["builtins"]
    assert not list_names(ours) & list_names(Engine.default_builtins)
