"""The workloads' options, and a fitted model for each.

A workload is a folder with the parts fit/, and held/ or new/, each of which holds outputs/, labels/ and images/.
"""

from pathlib import Path
from typing import Any, NamedTuple

import segtrust

_PREFIX = "^[^_]+"


class Workload(NamedTuple):
    ignore: int | None = None
    background: int | None = None
    groups: str | None = None
    """The pattern for a patient or a clip, where a user would know those."""


WORKLOADS = {
    "strong": Workload(ignore=11),
    "drive": Workload(ignore=11),
    "aerial": Workload(),
    "clothes": Workload(background=0),
    "defects": Workload(),
    "polyps": Workload(),
    "heart": Workload(groups=_PREFIX),
    "hippocampus": Workload(),
    "video": Workload(groups=_PREFIX),
}


def parts(root: str | Path, name: str) -> list[str]:
    """Those of a workload that are for final figures."""
    return [part for part in ("held", "new") if Path(root, name, part).is_dir()]


def inputs(root: str | Path, name: str, part: str) -> segtrust.Inputs:
    """One part of a workload, with its options."""
    options, folders = WORKLOADS[name], (Path(root, name, part, kind) for kind in ("outputs", "labels", "images"))
    conventions = segtrust.Conventions(ignore=options.ignore, background=options.background)
    return segtrust.Inputs(*folders, groups=options.groups, conventions=conventions)


def model(root: str | Path, name: str, models: str | Path, **options: Any) -> segtrust.QualityEstimator:
    """NAME.segtrust from the folder `models`. If it is missing, it is fitted with these options and saved there."""
    if not (file := Path(models, f"{name}.segtrust")).exists():
        segtrust.QualityEstimator().fit(inputs(root, name, "fit"), quiet=True, **options).save(file)
    return segtrust.load(file)
