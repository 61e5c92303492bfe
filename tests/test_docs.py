"""A page's `sh` and `python` blocks run in order in an empty folder. `console` blocks do not."""

import re
import shlex
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest

from unbend.models.structure import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
@patch.dict(FAMILIES)  # a family that an example defines must not stay registered
def test_examples_run(page, run, tmp_path, monkeypatch):
    if "--to verilog" in page.read_text("utf-8"):
        pytest.importorskip("amaranth")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "unbend":
                done = run(*arguments)
                assert done.status == 0, f"{line}\n{done.err}"
            else:
                subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
