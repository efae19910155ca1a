"""What can be checked of the examples that test_examples.py does not run.

Only the names of commands are compared. Their options and Docker's commands are not.
"""

import re

import pytest

from tests.docs.pages import PAGES, ROOT, examples

BLOCKS = [
    pytest.param(page, example, id=f"{page.name}:{example.line}")
    for page in PAGES
    for example in examples(page)
    if "tested-by" in example.options
]


@pytest.mark.parametrize(("page", "example"), BLOCKS)
def test_the_named_file_has_the_commands_of_an_example_that_is_not_run(page, example):
    source = (ROOT / example.options["tested-by"]).read_text()

    if example.language == "python":
        assert str(page.relative_to(ROOT)) in source, "The file must run the code on the page."
    for subcommand in re.findall(r"(?m)^(?:prefixledger-server|pip) (\w+)", example.code):
        assert f'"{subcommand}"' in source
    for target in re.findall(r"(?m)^make ([\w-]+)", example.code):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
