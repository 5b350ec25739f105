"""What `help()` shows of the public names."""

import doctest
import inspect
import pydoc
import re
import shutil
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpydoc.validate import validate
from sklearn import clone
from sklearn.linear_model import Ridge

import segtrust
from docs.public import RESULTS, public_members
from segtrust.pixels.method import PixelMethod

PUBLIC = {name: getattr(segtrust, name) for name in segtrust.__all__}
PUBLIC |= {f"{name}.{member}": getattr(PUBLIC[name], member) for name in PUBLIC for member in public_members(name)}
PUBLIC["pixels.method.PixelMethod.rate"] = (
    PixelMethod.rate
)  # The hook for subclasses, whose overrides inherit its help.
# The summary starts on the first line, and neither a longer description nor See Also is needed.
WAIVED = {"GL01", "ES01", "SA01"}
PRIVATE_PARAMETER = re.compile(r"Parameters \{'_\w+'} not documented")
EXAMPLES = {inspect.getdoc(each): name for name, each in PUBLIC.items() if ">>>" in (inspect.getdoc(each) or "")}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_are_valid_numpydoc(name):
    waived = WAIVED | ({"PR01"} if name in RESULTS else set()) | (set() if callable(PUBLIC[name]) else {"EX01"})
    errors = [text for code, text in validate(f"segtrust.{name}")["errors"] if code not in waived]
    assert [text for text in errors if not PRIVATE_PARAMETER.fullmatch(text)] == []


@pytest.fixture(scope="module")
def folder(workspace, model_file, tmp_path_factory):
    """The files that the API reference says its examples assume."""
    root = shutil.copytree(workspace, tmp_path_factory.mktemp("examples"), dirs_exist_ok=True)
    segtrust.check(root / "new" / "outputs", root / "marked", pictures=0, round_size=20)
    segments = pd.read_parquet(root / "marked" / "segments.parquet").rename(columns={"id": "segment"})
    marks = segments[["frame", "segment"]].assign(mark=np.where(segments.suspicion > 0.5, "reject", "accept"))
    marks.to_csv(root / "marks.csv", index=False)
    return root


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("text", EXAMPLES, ids=EXAMPLES.get)
def test_examples_give_what_they_show(text, folder, backbone, monkeypatch):
    monkeypatch.setattr("segtrust.unlabelled.opening.DEFAULT_BACKBONE", backbone)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MPLBACKEND", "agg")
    example, report = doctest.DocTestParser().get_doctest(text, {"segtrust": segtrust}, EXAMPLES[text], None, 0), []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)


def test_no_input_is_typed_any():
    callables = {name: each for name, each in PUBLIC.items() if callable(each) and each is not segtrust.InputError}
    untyped = [
        f"{name}({parameter})"
        for name, each in callables.items()
        for parameter in inspect.signature(each).parameters.values()
        if name not in (*RESULTS, "Conventions")  # It stores its arguments in other types than it takes.
        and re.search(r"(: |Sequence\[|Iterable\[)(typing\.)?Any", str(parameter).replace("'", ""))
    ]
    assert untyped == []


def test_help_explains_every_field_of_a_result():
    description = pydoc.plain(pydoc.render_doc(segtrust.Assessment)).partition("Methods defined here")[0]
    explained = description[description.index("Attributes") :]
    assert [field.name for field in fields(segtrust.Assessment) if not re.search(rf"\b{field.name}\b", explained)] == []


def test_a_clone_has_the_arguments_and_nothing_that_was_learned(estimator, workspace):
    assert "not fitted" not in repr(estimator) and repr(clone(estimator)).endswith("'default', seed=0, not fitted)")
    plug_in = segtrust.QualityEstimator(Ridge(7), seed=2)
    copy = clone(plug_in)
    assert copy.model is not plug_in.model and (copy.get_params()["model__alpha"], copy.seed) == (7, 2)

    qipf = segtrust.QIPF("patch", 3, factor=1, patch=16).fit(workspace / "new" / "outputs")
    copy = clone(qipf)
    assert (qipf.readout, copy.readout, copy.modes, copy.get_params()["patch"]) == ("potential", None, 3, 16)
    assert repr(qipf).endswith("fitted on 4 classes)") and repr(copy).endswith("not fitted)")
    assert repr(clone(segtrust.Softmax("margin"))) == "Softmax(score='margin')"
