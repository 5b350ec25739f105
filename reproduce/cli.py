"""python -m reproduce"""

import json
import re
import sys
from dataclasses import asdict, replace
from enum import StrEnum
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from reproduce import graph_paper, qipf_paper
from reproduce.data import CAMVID_URL, DATASETS, download_camvid, prepare
from reproduce.jobs import Job, run_jobs
from reproduce.scales import SCALES
from reproduce.study import Study, Subject
from segtrust import InputError

PAPERS = {"graph": graph_paper, "qipf": qipf_paper}
Paper, ScaleName, DatasetName = (StrEnum("Choice", list(names)) for names in (PAPERS, SCALES, DATASETS))

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def reproduce(
    papers: Annotated[list[Paper], typer.Argument(help="One paper, or both.")],
    work: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to work in.")],
    scale: Annotated[ScaleName, typer.Option(help="paper needs a GPU.")] = ScaleName.small,
    dataset: DatasetName = DatasetName.camvid,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The dataset. CamVid is fetched without it.")] = None,
    network: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=NETWORK", help="Your own in place of the papers'. Repeat a NAME to make it an ensemble."
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Train for so many steps, not the scale's.")] = None,
    height: Annotated[int | None, typer.Option(min=32, help="Shrink frames to this height, not the scale's.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="Run so many jobs at once, beside those on a GPU.")] = 1,
) -> None:
    """Repeat a paper's experiments, and write its tables to DIR/PAPER.md. Run the command again to resume."""
    if data is None and dataset != "camvid":
        raise InputError("Cityscapes cannot be fetched without an account. Give your copy with --data.")
    sizes, own = SCALES[scale], _own_subjects(network or [])
    sizes = replace(sizes, steps=steps or sizes.steps, height=height or sizes.height)
    _claim(work, asdict(sizes) | {"dataset": dataset, "networks": network})
    if data is None:
        data = work / "CamVid"
        run_jobs([Job(data, partial(download_camvid, CAMVID_URL))])
    run_jobs([Job(work / "data", partial(prepare, DATASETS[dataset], data, sizes.height))])

    study = Study(work, sizes, len(DATASETS[dataset].ids))
    subjects = {paper: own or PAPERS[paper].SUBJECTS for paper in papers}
    first = [study.first_member_jobs(subject, PAPERS[paper].PARTS) for paper in papers for subject in subjects[paper]]
    run_jobs([*chain(*first, *(PAPERS[paper].jobs(study, subjects[paper]) for paper in papers))], workers)
    for paper in subjects:
        print(tables := PAPERS[paper].report(study, subjects[paper]))
        (work / f"{paper}.md").write_text(f"{tables}\n", "utf-8")


def _own_subjects(given: list[str]) -> list[Subject]:
    members: dict[str, list[str]] = {}
    for text in given:
        if not (match := re.fullmatch(r"(\w[\w+-]*)=(.+)", text)):
            raise InputError(f"--network takes NAME=NETWORK, such as wrn38=wrn38.onnx, not {text!r}.")
        members.setdefault(match[1], []).append(match[2])
    return [Subject(name, own=tuple(networks)) for name, networks in members.items()]


def _claim(work: Path, settings: dict[str, Any]) -> None:
    """What lies in the folder is reused, so it must come from a run with the same settings."""
    record = work / "settings.json"
    if record.exists():
        if json.loads(record.read_text()) != settings:
            raise InputError(
                f"{work} was started with other settings; see {record.name}. Use those, or another folder."
            )
    elif any(work.glob("*")):
        raise InputError(f"{work} is not empty. Choose another folder.")
    else:
        work.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(settings))


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        print(f"reproduce: {error}", file=sys.stderr)
        sys.exit(2)
