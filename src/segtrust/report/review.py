"""report.html: the folder's numbers, with the styles and scripts of page/ inside it."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2

from segtrust.io.atomic import writing
from segtrust.report.colours import ERROR, QUALITY, ramp

PICTURES = "report_files"
"""The folder beside the page that holds KEY.js and KEY.jpg for each frame with pictures."""

_STYLES = ("page", "viewer")
_SCRIPTS = ("parts", "marks", "overview", "gallery", "scene", "layers", "stage", "sidebar", "viewer", "input")
_WORDS = {
    True: {
        "doubt": "P(false)",
        "doubtOrder": "probability of being false",
        "doubtful": "likely false",
        "quality": "Estimated IoU",
        "frameOrder": "estimated mIoU",
        "pixelLayer": "Pixel error",
        "pixels": "Probability that the pixel is wrong",
    },
    False: {
        "doubt": "Suspicion",
        "doubtOrder": "suspicion",
        "doubtful": "suspicious",
        "quality": "Score",
        "frameOrder": "score",
        "pixelLayer": "Pixels",
        "pixels": "The pixel's suspicion",
    },
}


def write_page(path: str, folder: Mapping[str, Any], frames: Iterable[Sequence[Any]], calibrated: bool = True) -> None:
    """Stream the page to a file. page/overview.js reads `folder`, and page/parts.js names the fields of a frame.

    Results that are not `calibrated` are mere rankings, and the page calls none a probability or an IoU.
    """

    def read(name: str) -> str:
        return (files("segtrust.report") / "page" / name).read_text("utf-8")

    environment = jinja2.Environment(autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string(read("page.html")).generate(
        words=_WORDS[calibrated],
        folder={
            **folder,
            "calibrated": calibrated,
            "words": _WORDS[calibrated],
            "pictures": PICTURES,
            "quality": ramp(QUALITY).tolist(),
            "error": ramp(ERROR).tolist(),
        },
        frames=frames,
        styles=[read(f"{name}.css") for name in _STYLES],
        scripts=[read(f"{name}.js") for name in _SCRIPTS],
    )
    with writing(path) as temporary, open(temporary, "w", encoding="utf-8") as file:
        file.writelines(page)
