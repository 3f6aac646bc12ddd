"""Runs the code in the README and the manual."""

import re
from pathlib import Path

import pytest

from processes import run_python

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_page_runs(page, tmp_path):
    """A C++ block that starts with a file's name is that file. Python blocks run in order."""
    for block in blocks(page, "cpp"):
        if name := re.match(r"// ([\w-]+\.(?:cc|cu|h))\n", block):
            (tmp_path / name[1]).write_text(block)
    script = tmp_path / "page.py"
    script.write_text("\n".join([*blocks(page, "python"), 'print("end of page")\n']))
    done = run_python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=tmp_path)
    assert "end of page" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
