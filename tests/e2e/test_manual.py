"""The manual's examples, run as written. Later pages use what the first one makes."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.machine import REPO, program

PAGES = ["command-line", "exports", "protocols", "monitoring"]


def test_the_examples_run(embedded, tmp_path):
    for needed in ("curl", "dot", "java"):
        program(needed)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GRAFTWOOD_URL": embedded.url,
        "GRAFTWOOD_KEY": embedded.key,
        "no_proxy": "127.0.0.1",
    }
    runners = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    for page in PAGES:
        text = (REPO / "docs" / f"{page}.md").read_text()
        examples = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        assert examples
        for language, code in examples:
            subprocess.run([*runners[language], code], cwd=tmp_path, env=environment, check=True)


def test_every_link_between_pages_leads_somewhere():
    for page in [REPO / "README.md", *REPO.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            other = page.parent / target if target else page
            assert other.exists(), (page.name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", other.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, target, anchor)


def test_the_readme_lists_every_page():
    readme = (REPO / "README.md").read_text()
    assert [page.name for page in REPO.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_path_on_the_architecture_page_exists():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (REPO / "docs/architecture.md").read_text())
    sources = [*REPO.glob("service/**/*"), *REPO.iterdir()]
    assert paths
    assert [path for path in paths if not any(each.match(path) for each in sources)] == []
