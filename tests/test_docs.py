import re
import shutil
from pathlib import Path

import pytest

import segtrust

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
EXAMPLES = {name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for name, page in PAGES.items()}


# The walk-throughs need their own files, which test_walkthroughs.py makes.
@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks and "walk-" not in name])
def test_the_examples_run(name, workspace, model_file, tmp_path, monkeypatch):
    shutil.copytree(workspace, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {}
    for block in EXAMPLES[name]:
        exec(compile(block, name, "exec"), namespace)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        target = PAGES[name].parent / file if file else PAGES[name]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_names_every_export():
    text = PAGES["reference.md"].read_text("utf-8")
    assert [name for name in segtrust.__all__ if f"`{name}" not in text or not getattr(segtrust, name)] == []
