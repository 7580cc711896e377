"""Builds the docs site into build/docs/site, and fails on a broken link.

The pages are the repository's own Markdown files, copied with their places kept so that their links still hold. The
menu is the table under "The manual" in README.md, and a page that is not in that table is listed under "More".
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build" / "docs"
LINK = re.compile(r"\[([^]]+)\]\(([^)#]+\.md)\)")
CODE = re.compile(r"`[^`]+`")

Menu = list[dict[str, object]]


def for_the_site(text: str) -> str:
    """Respells the two things that GitHub reads and Python-Markdown does not: a fence's label, and `\\|` in a cell."""
    text = re.sub(r"^(```\w+) (no-)?run$", r"\1", text, flags=re.MULTILINE)
    return re.sub(r"(?m)^\|.*", lambda row: CODE.sub(lambda code: code[0].replace("\\|", "|"), row[0]), text)


def menu(root: Path) -> Menu:
    table = (root / "README.md").read_text("utf-8").partition("## The manual")[2]
    rows = [(row.split("|")[1].strip(), LINK.findall(row)) for row in table.splitlines() if row.startswith("|")]
    listed = {path for _, links in rows for _, path in links}
    others = [path for page in sorted((root / "docs").glob("*.md")) if (path := f"docs/{page.name}") not in listed]
    sections: Menu = [{name: [{title: path} for title, path in links]} for name, links in rows if links]
    return [{"Home": "README.md"}, *sections, *([{"More": others}] if others else [])]


def public_modules() -> list[str]:
    package = ROOT / "src" / "segue"
    places = [*package.glob("[!_]*.py"), *package.glob("[!_]*/"), *package.glob("compat/[!_]*")]
    names = {".".join(place.relative_to(package.parent).with_suffix("").parts) for place in places}
    return ["segue", *sorted(names - {"segue.compat", "segue.examples"})]


def stage(pages: Path) -> Menu:
    shutil.copytree(ROOT / "docs", pages / "docs")
    for file in [*ROOT.glob("*.md"), ROOT / "LICENSE"]:
        shutil.copy(file, pages)
    for page in pages.rglob("*.md"):
        page.write_text(for_the_site(page.read_text("utf-8")), "utf-8")
    (pages / "api").mkdir()
    for module in public_modules():
        (pages / "api" / f"{module}.md").write_text(f"# {module}\n\n::: {module}\n", "utf-8")
    return [*menu(ROOT), {"API, from the docstrings": [{module: f"api/{module}.md"} for module in public_modules()]}]


def main() -> int:
    shutil.rmtree(BUILD, ignore_errors=True)
    settings = yaml.safe_load((ROOT / "mkdocs.yml").read_text("utf-8"))
    settings |= {"docs_dir": "pages", "nav": stage(BUILD / "pages")}
    (BUILD / "mkdocs.yml").write_text(yaml.safe_dump(settings), "utf-8")
    return subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=BUILD).returncode


if __name__ == "__main__":
    sys.exit(main())
