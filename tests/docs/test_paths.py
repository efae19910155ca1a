import re

from tests.docs.pages import PAGES, ROOT

PATH = re.compile(r"`((?:benchmarks|config|dashboard|metrics|registry|sdk|tests)/[\w./]*)`")


def test_every_source_path_that_the_manual_names_exists():
    named = {path for page in PAGES for path in PATH.findall(page.read_text())}
    assert "registry/access.py" in named
    assert [path for path in sorted(named) if not (ROOT / path).exists()] == []
