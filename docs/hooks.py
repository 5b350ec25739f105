"""MkDocs hooks: the pages that are not files of docs/, and a place in the navigation for every page."""

import json
import re
import runpy
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import segtrust

DOCS = Path(__file__).parent
API_INTRODUCTION = """# Python API

`help(segtrust.NAME)` shows the same text. The examples assume `import segtrust`, and these files:

| path | holds |
| --- | --- |
| `labelled/outputs`, `labelled/labels`, `labelled/images` | 12 frames of 48×64 pixels with 4 classes, from `000` on |
| `new/outputs`, `new/images`, `new-labels` | 4 more frames |
| `model.segtrust` | an estimator that was fitted on `labelled/` |
| `marked`, `marks.csv` | the results of `check` with a round of marks, and what its page exported |
"""


def api_page() -> str:
    public, entries = runpy.run_path(str(DOCS / "public.py")), []
    for name in sorted(segtrust.__all__, key=str.lower):
        members, is_result = public["public_members"](name), name in public["RESULTS"]
        options = {"members": members or False, "merge_init_into_class": not is_result}
        entries.append(f"::: segtrust.{name}\n    options: {json.dumps(options)}\n")
    return "\n".join([API_INTRODUCTION, *entries])


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for file, name in {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md", "LICENSE": "LICENSE"}.items():
        text = (DOCS.parent / file).read_text("utf-8")
        files.append(File.generated(config, name, content=text.replace("](docs/", "](")))
    files.append(File.generated(config, "api.md", content=api_page()))
    listed = set(re.findall(r"[\w./-]+\.md", str(config.nav)))
    if others := [page.src_uri for page in files.documentation_pages() if page.src_uri not in listed]:
        config.nav = [*(config.nav or ()), {"More": others}]
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """The repository's top-level pages lie beside the others on the site."""
    return markdown.replace("](../README.md", "](index.md").replace("](../CHANGELOG.md", "](CHANGELOG.md")
