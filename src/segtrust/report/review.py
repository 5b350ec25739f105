"""The review page: a folder's numbers, with the styles and scripts of page/ inside it."""

from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from segtrust.data.labels.schemes import distinct_colours
from segtrust.data.spec import InputSpec
from segtrust.io.atomic import writing
from segtrust.report.colours import ERROR, QUALITY, ramp
from segtrust.report.tally import FIELDS, PageFrame, Promise, Tally

PICTURES = "report_files"
"""The folder beside the page that holds KEY.js and KEY.jpg for each frame with pictures."""
DOUBTS = {"assess": "p_false", "check": "suspicion", "audit": "score"}
"""The kinds of page, and the column that rates a segment in each."""

_STYLES = ("page", "viewer")
# In the order in which they are loaded: each may use those before it.
_SCRIPTS = (
    *("words", "parts", "state", "threshold", "marks", "lists", "cards", "gallery", "overview", "round"),
    *("scene", "plane", "layers", "drawing", "stage", "sidebar", "viewer", "input"),
)
_FIELDS = ("name", "key", "pictured", "score", "classes", *FIELDS)
_ESTIMATES = ("drifted", "drift", "dice", "error", "softIou", "pNothing", "verdict", "truth", "trueDice", "trueError")
_UNITS = 10**6
"""A class's scores travel as whole numbers of these, which is fine enough to order a million frames."""


def write_page(
    path: str,
    kind: str,
    spec: InputSpec,
    facts: Mapping[str, Any],
    frames: Iterable[PageFrame],
    promise: Promise | None = None,
) -> None:
    """Stream the page to a file.

    Parameters
    ----------
    path : str
    kind : {"assess", "check", "audit"}
        Only the first has estimates. The others' pages call nothing a probability or an IoU.
    spec : InputSpec
    facts : mapping
        What the scripts read as `folder`: at least title, notice and classes.
    frames : iterable of PageFrame
        Worst first.
    promise : Promise, optional
    """

    def read(name: str) -> str:
        return (files("segtrust.report") / "page" / name).read_text("utf-8")

    tally, fields = Tally(promise), _FIELDS + _ESTIMATES * (kind == "assess")
    folder = {
        "kind": kind,
        "doubt": DOUBTS[kind],
        "fields": fields,
        "units": _UNITS,
        "pictures": PICTURES,
        "dimensions": spec.dimensions,
        "classNames": spec.class_names,
        "background": spec.background,
        "safeColours": distinct_colours(spec.n_classes).tolist(),
        "schemeColours": spec.class_colours.tolist(),
        "quality": ramp(QUALITY).tolist(),
        "error": ramp(ERROR).tolist(),
        **facts,
    }
    environment = jinja2.Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string(read("page.html")).generate(
        title=facts["title"],
        kind=kind,
        frames=([each[name] for name in fields] for each in tally.counted(frames)),
        folder=lambda: folder | tally.facts(),
        styles=[read(f"{name}.css") for name in _STYLES],
        scripts=[read(f"{name}.js") for name in _SCRIPTS],
    )
    with writing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.writelines(page)


def class_entries(classes: Any, score: Any, *estimates: Any) -> list[int]:
    """A frame's field `classes`. `estimates` are the interval's ends, the truth, and whether each class passes."""
    # Six numbers for each class: its index, its score, and four estimates. What is unknown is -1.
    table = np.full((6, len(classes)), -1.0)
    table[0], table[1 : 2 + len(estimates)] = classes, [score, *estimates]
    table[1:5] *= _UNITS
    return np.fmax(table.T.ravel().round(), -1).astype(int).tolist()  # fmax turns NaN into -1 too.
