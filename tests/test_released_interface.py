"""What the docs of release 0.1.0 showed still works. CHANGELOG.md lists where its behaviour has changed."""

import inspect
import json
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

import segtrust
from segtrust.cli import app
from segtrust.io.exports import write_coco, write_map

RELEASED = json.loads((Path(__file__).parent / "stored" / "interface-0.1.0.json").read_text("utf-8"))
WRITERS = {"io.exports.write_coco": write_coco, "io.exports.write_map": write_map}
SEGMENT_COLUMNS = "id class size box p_false iou_estimate iou_low iou_high runner_up background"
CLASS_COLUMNS = "class size iou_estimate dice_estimate union_estimate"


def lacking(found, names):
    return set(names.split()) - set(found)


@pytest.mark.parametrize("name", RELEASED["python"])
def test_calls_bind_as_they_did(name):
    signature = inspect.signature(WRITERS.get(name) or attrgetter(name)(segtrust))
    positional, _, keywords = (part.split() for part in RELEASED["python"][name].partition("*"))
    positional = ["self"] * ("self" in signature.parameters) + positional
    bound = signature.bind(*positional, **{keyword: keyword for keyword in keywords})
    assert bound.arguments == {each: each for each in positional + keywords}


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_commands_keep_their_options(name):
    command = get_command(app).commands[name] if name else get_command(app)
    assert not lacking([option for each in command.params for option in each.opts], RELEASED["commands"][name])


def test_results_keep_their_fields_and_columns(estimator, workspace, tmp_path):
    scores = workspace / "new" / "outputs" / "000.npy"
    result = estimator.assess(scores)
    assert not lacking(dir(estimator), "validation conventions")
    assert not lacking(dir(result), "miou dice expected_error drift drifted p_error segment_map class_names reasons")
    assert not lacking(result.segments, SEGMENT_COLUMNS) and not lacking(result.classes, CLASS_COLUMNS)
    assert not lacking(dir(segtrust.segment_graph(scores)), "features iou edges segment_map to_pyg")
    assert not lacking(dir(segtrust.disagreement([scores] * 2)), "std mutual_information dissent mean dice heatmaps")

    summary = segtrust.assess_folder(estimator, [scores], tmp_path, pictures=0, label_next=1)
    assert not lacking(dir(summary), "miou classes drifted kept failed label_next report")
    for file, columns in {
        "frames.csv": "frame drifted drift miou dice expected_error segments likely_false",
        "segments.parquet": f"frame class_name {SEGMENT_COLUMNS}",
        "frame_classes.parquet": f"frame class_name {CLASS_COLUMNS}",
        "classes.csv": f"class_name {CLASS_COLUMNS}",
        "label_next.csv": "frame expected_error drift",
    }.items():
        assert not lacking((pd.read_csv if file.endswith("csv") else pd.read_parquet)(tmp_path / file), columns), file
