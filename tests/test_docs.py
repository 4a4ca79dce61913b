"""The manual against the product."""

import re
import shlex
from pathlib import Path

import pytest

from earbench.cli.main import parser

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_every_command_in_the_manual_is_one_that_earbench_accepts():
    lines = [line for page in PAGES for line in re.findall(r"^earbench (.*)", code(page), re.M)]
    assert len(lines) > 30
    for line in lines:
        assert parser().parse_args(shlex.split(line, comments=True)).command == line.split()[0]


def code(page):
    return "\n".join(re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.S))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.M)
            assert heading in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
