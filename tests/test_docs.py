"""The manual's links, and the help that it points to."""

import re
import subprocess

import typer

from riskline.cli.app import app
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def exists(path, anchor):
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.+)$", path.read_text(), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings}


def test_every_link_in_the_manual_leads_somewhere():
    links = [
        (page, target, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [
        (page.name, target, anchor)
        for page, target, anchor in links
        if not exists(page.parent / target if target else page, anchor)
    ] == []


def test_every_page_that_other_files_name_exists():
    search = ["git", "grep", "-IohE", r"docs/[a-z-]+\.md(#[a-z-]+)?", "--", ":!tests/released"]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    parts = [name.partition("#") for name in named]
    assert [(page, anchor) for page, _, anchor in parts if not exists(ROOT / page, anchor)] == []


def test_the_help_of_serve_explains_every_setting_and_names_its_variable():
    settings = typer.main.get_command(app).commands["serve"].params
    assert len(settings) > 20
    for setting in settings:
        flag = setting.opts[0]
        assert setting.help, flag
        assert (setting.hidden, setting.show_envvar) == (False, True), flag
        assert setting.envvar == "RISKLINE_" + flag[2:].upper().replace("-", "_")
