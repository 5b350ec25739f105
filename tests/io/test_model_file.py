import errno
import json
import pickle

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from segtrust import InputError
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from segtrust.io.atomic import writing
from segtrust.io.model_file import FORMAT, check_replaceable, read_model, write_model
from tests.data.forms import IMAGE, LABELS, LOGITS, fitted, refused
from tests.io.mutations import mutated_bytes, mutated_state

STATE = {
    "name": "é",
    "score": np.float32(0.5),
    "trees": [{"cuts": np.arange(6, dtype=np.float16).reshape(2, 3).T, "leaf": np.array(True)}, np.zeros((0, 2), int)],
}


def identity(state):
    return state


def test_a_state_comes_back_as_it_was(tmp_path):
    write_model(tmp_path / "a", STATE, "toy")
    np.testing.assert_equal(state := read_model(tmp_path / "a", "toy", identity), STATE)
    assert state["trees"][0]["cuts"].dtype == np.float16 and state["trees"][0]["cuts"].flags.writeable
    write_model(tmp_path / "b", state, "toy")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_files_that_are_something_else(tmp_path):
    write_model(tmp_path / "other", STATE, "qipf")
    (tmp_path / "pickle").write_bytes(pickle.dumps(STATE))
    save_file({"weight": np.ones(3)}, tmp_path / "network")
    save_file({}, tmp_path / "newer", {"segtrust": json.dumps({"format": FORMAT + 1})})
    expected = {
        "other": "qipf",
        "pickle": "damaged",
        "network": "not segtrust's",
        "newer": "Upgrade",
        "none": "no such",
    }
    for name, message in expected.items():
        with refused(f"{name}: .*{message}"):
            read_model(tmp_path / name, "toy", identity)
    with refused("damaged.*absent"):
        read_model(tmp_path / "other", "qipf", lambda state: state["absent"])


def test_damage_is_noticed_or_harmless(tmp_path):
    write_model(path := tmp_path / "a", STATE, "toy")
    whole, noticed = path.read_bytes(), 0
    for seed in range(400):
        path.write_bytes(mutated_bytes(whole, seed))
        try:
            np.testing.assert_equal(read_model(path, "toy", identity), STATE)
        except InputError:
            noticed += 1
    assert noticed > 380


def test_hostile_conventions_are_refused_or_usable(tmp_path):
    small = LOGITS[:, ::2, ::2]
    state, used = fitted(small, LABELS, IMAGE, classes=list("abcd"), ignore=9).state(), 0
    for seed in range(200):
        write_model(tmp_path / "a", mutated_state(state, seed), "toy")
        try:
            conventions = read_model(tmp_path / "a", "toy", InputSpec.restore)
            assert as_frame(small, LABELS, IMAGE, conventions=conventions).n_classes == 4
            used += 1
        except InputError:
            pass
    assert 0 < used < 190


def test_a_failed_write_names_the_file_and_leaves_the_old_one(tmp_path):
    (path := tmp_path / "a.nii.gz").write_text("old")
    with pytest.raises(OSError, match="a.nii.gz"), writing(path) as temporary:
        assert temporary.name.endswith(".nii.gz")
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with refused("folder"), writing(tmp_path):
        pass


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_network_in_place_of_a_model_is_told_the_command(tmp_path):
    module = torch.nn.Conv2d(1, 2, 1)
    torch.jit.script(module).save(tmp_path / "script.pt")
    torch.save(module.state_dict(), tmp_path / "last.ckpt")
    save_file({"weight": np.ones(3)}, tmp_path / "model.safetensors")
    for name in ("net.onnx", "config.json"):
        (tmp_path / name).write_text("{}")
    for name, what, network in [
        ("net.onnx", "ONNX", "net.onnx"),
        ("script.pt", "TorchScript", "script.pt"),
        ("last.ckpt", "checkpoint", "FILE.py:FUNCTION"),
        ("model.safetensors", "weights", "FILE.py:FUNCTION"),
        ("", "Hugging Face", tmp_path.name),
    ]:
        with refused(f"{what}.*segtrust fit .*{network} LABELS"):
            read_model(tmp_path / name, "estimator", identity)
    write_model(tmp_path / "net.onnx", STATE, "estimator")
    assert read_model(tmp_path / "net.onnx", "estimator", identity)["name"] == "é"


def test_only_a_model_is_replaced_and_only_where_it_can_be_written(tmp_path):
    write_model(tmp_path / "model", STATE, "estimator")
    write_model(tmp_path / "field", STATE, "qipf")
    (tmp_path / "cut").write_bytes((tmp_path / "model").read_bytes()[:150])
    (tmp_path / "run.py").write_text("import segtrust")
    (tmp_path / "loop").symlink_to("loop")
    before = set(tmp_path.iterdir())
    for path in (tmp_path / "model", tmp_path / "cut", tmp_path / "new/folder/model", f"{tmp_path.as_uri()}/new"):
        check_replaceable(path)
    assert set(tmp_path.iterdir()) == before
    refusals = {"run.py": "no segtrust model", "field": "qipf", "": "folder"}
    for name, message in (refusals | dict.fromkeys(["run.py/model", "loop", "n" * 300], "cannot be written")).items():
        with refused(message):
            check_replaceable(tmp_path / name)
