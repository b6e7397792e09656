"""Every link, file, command and config key that the manual names exists."""

import argparse
import fnmatch
import re

import pytest

from spdl_d2.cli.main import build_parser
from spdl_d2.config_files import default_config, flatten
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "datasets/README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE_FOLDERS = "spdl_d2|tools|tests|configs|examples|docs"
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda x: str(x.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings}


def test_links(page):
    def leads_somewhere(link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    assert [x for x in links if not leads_somewhere(x)] == []


def test_files(page):
    text = page.read_text()
    paths = re.findall(rf"(?<![\w/.-])(?:{SOURCE_FOLDERS})/[\w/.*-]*[\w/*]", text)
    paths += re.findall(r"(?<![\w/.-])\w+/[\w/]+\.py\b", text)
    paths += [x.replace(".", "/") + "*" for x in re.findall(r"python -m (tools[\w.]*\w)", text)]
    paths += [f"configs/{x}.yaml" for x in re.findall(r"--config ([a-z][\w/]*)(?![\w/.])", text)]
    missing = [x for x in paths if not any([*ROOT.glob(x), *(ROOT / "spdl_d2").glob(x)])]
    assert missing == []


def test_commands_and_their_flags(page):
    (commands,) = (x for x in build_parser()._actions if isinstance(x, argparse._SubParsersAction))
    flags = {name: parser._option_string_actions for name, parser in commands.choices.items()}
    used = re.findall(r"(?:`|^ {4}(?:\$ )?)spdl ([a-z]+)([^`#\n]*)", page.read_text(), re.MULTILINE)
    assert [name for name, _ in used if name not in flags] == []
    pairs = [(name, flag) for name, rest in used for flag in re.findall(r"--[\w-]+", rest)]
    assert [(name, flag) for name, flag in pairs if flag not in flags[name]] == []


def test_config_keys(page):
    known = [f"{key}." for key, _ in flatten(default_config())]
    named = re.findall(r"\b(?:SPDL|MODEL|SOLVER|DATASETS|INPUT)(?:\.[A-Z\d_*]+)+", page.read_text())
    assert [x for x in named if not fnmatch.filter(known, f"{x}.*")] == []
