"""Every Python block in the docs runs, every link leads somewhere, and no name is left out."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import usmrt
from usmrt import algorithms

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def output_of(folder, *arguments):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return " ".join(result.stdout.split())


BLOCKS = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    if page != TUTORIAL
    for number, code in enumerate(blocks_of(page, "python"), 1)
]


@pytest.mark.parametrize("code", BLOCKS)
def test_example_runs(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    output_of(tmp_path, "example.py")


def test_the_tutorial_runs_as_one_program_and_prints_what_it_shows(tmp_path):
    (tmp_path / "example.py").write_text("".join(blocks_of(TUTORIAL, "python")))
    output = output_of(tmp_path, "example.py")
    refusal, race, _ = (" ".join(text.split()) for text in blocks_of(TUTORIAL, "text"))
    assert refusal in output
    race = re.escape(race.removesuffix(" (...)"))
    assert re.search(re.sub(r"(?<!hip:)\d+", r"\\d+", race), output)  # any threads, but those lines
    assert "staged 1 " in output_of(tmp_path, "-m", "usmrt", "trace", "histogram.json")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_public_name_and_parameter():
    names = {*usmrt.__all__, *algorithms.__all__}
    functions = [usmrt.Queue.__init__, usmrt.Context.__init__]
    for public in (getattr(usmrt, name) for name in usmrt.__all__):
        if inspect.isclass(public) and not issubclass(public, (Exception, usmrt.Adapter)):
            members = [name for name in dir(public) if not name.startswith("_")]
            names.update(members)
            functions += filter(callable, (getattr(public, name) for name in members))
    for function in functions:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        names.update(each.name for each in parameters if each.kind != each.VAR_KEYWORD)
    code = re.findall(r"`(.*?)`", (ROOT / "docs" / "reference.md").read_text())
    assert names - set(re.findall(r"\w+", " ".join(code))) == set()
