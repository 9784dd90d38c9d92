"""The manual's examples, run as written. Later pages use what the first one makes."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.machine import REPO, program

# A part of the manual is a page, or `page#Heading` for that page from a heading on. Either may end
# in `..Heading`, to stop there.
PARTS = [
    "command-line",
    "exports..Handing over",
    "predicting#Other servers' protocols",
    "monitoring..Webhooks",
    "monitoring#Prometheus",
    "log",
]
# The first example of each runs after the tutorial. That takes a while, so only with --thorough.
TASKS = [
    "training#Small trees",
    "training#Rare classes",
    "evaluation",
    "evaluation#Proving a tree",
    "steering",
    "predicting",
    "versions",
    "versions#Trying a challenger",
]


def blocks(part, languages):
    beginning, _, last = part.partition("..")
    page, _, first = beginning.partition("#")
    text = (REPO / "docs" / f"{page}.md").read_text()
    start = text.index(f"\n## {first}\n") if first else 0
    text = text[start : text.index(f"\n## {last}\n") if last else None]
    found = re.findall(rf"^```({languages})\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def run_examples(part, deployment, folder):
    return run_blocks(blocks(part, "sh|python"), deployment, folder)


def run_blocks(examples, deployment, folder):
    """What the examples print."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GRAFTWOOD_URL": deployment.url,
        "GRAFTWOOD_KEY": deployment.key,
        "no_proxy": "127.0.0.1",
    }
    runners = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    return "".join(
        subprocess.check_output([*runners[language], code], cwd=folder, env=environment, text=True)
        for language, code in examples
    )


def test_the_examples_run(embedded, tmp_path):
    for needed in ("curl", "dot", "java"):
        program(needed)
    for part in PARTS:
        run_examples(part, embedded, tmp_path)


def test_the_tutorial_gives_what_it_shows(embedded, tmp_path, size):
    program("curl")
    printed = run_examples("tutorial", embedded, tmp_path)
    for _, shown in blocks("tutorial", "text"):
        assert shown.strip() in printed
    assert "Below policy" in (tmp_path / "lending.html").read_text()
    run_examples("exports#Handing over", embedded, tmp_path)

    api = blocks("api", "sh")[0][1].splitlines()[0].replace("curl", "curl --fail")
    for part in size([], TASKS):
        run_blocks([("sh", f"{api}\n{blocks(part, 'sh')[0][1]}")], embedded, tmp_path)


def test_the_pricing_example_gives_what_it_shows(embedded, tmp_path):
    [(_, shown)] = blocks("numbers", "text")
    assert shown.strip() in run_examples("numbers", embedded, tmp_path)


def test_every_link_between_pages_leads_somewhere():
    for page in [*REPO.glob("*.md"), *REPO.glob("docs/*.md")]:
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
