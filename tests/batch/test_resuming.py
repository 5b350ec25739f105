"""Nothing is lost: kills, full disks, changed inputs, bad files, and other people's files."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from segtrust import InputError, assess_folder
from segtrust.batch.destination import journal_path
from segtrust.batch.journal import open_journal
from segtrust.cli import app
from tests.batch.folders import contents, write_frames
from tests.scenes import scene

OPTIONS = {"pictures": 2, "exports": ["quality"]}
HELD_AT_FRAME_30 = """
import time, segtrust.batch.journal, segtrust.cli
from segtrust.batch.job import Job
segtrust.batch.journal.COMMIT_SECONDS, finish = 0, Job._finish
Job._finish = lambda job, task, *rest: time.sleep(60) if task.source.name == "030" else finish(job, task, *rest)
segtrust.cli.main()
"""


def assert_as_fresh(estimator, outputs, folder):
    fresh = folder.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    assess_folder(estimator, outputs, fresh, **OPTIONS)
    assert contents(folder) == contents(fresh)


def test_a_killed_command_resumes_to_the_same_result(model, estimator, tmp_path):
    outputs, out = write_frames(tmp_path / "new", [f"{i:03}" for i in range(40)]) / "outputs", tmp_path / "out"
    arguments = ["assess", model, outputs, "-o", out, "--pictures", "2", "--export", "quality"]
    with subprocess.Popen([sys.executable, "-c", HELD_AT_FRAME_30, *arguments], stderr=subprocess.DEVNULL) as process:
        while not (out / "quality/029.png").exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (out / "frames.csv").exists()
    assert assess_folder(estimator, outputs, out, **OPTIONS).reused in (29, 30)
    assert_as_fresh(estimator, outputs, out)


# Python 3.12 warns of forking beside threads, whose locks the child does not touch.
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("writes", [0, 3, 7, 9, 12, 14, 16])
def test_a_kill_in_the_middle_of_any_file_leaves_nothing_half_written(estimator, frames, tmp_path, writes):
    assess_folder(estimator, frames / "outputs", tmp_path / "whole", **OPTIONS)
    if (child := os.fork()) == 0:
        rename, left = os.replace, iter(range(writes, -99, -1))
        os.replace = lambda *paths: rename(*paths) if next(left) > 0 else os.kill(os.getpid(), signal.SIGKILL)
        try:
            assess_folder(estimator, frames / "outputs", tmp_path / "out", **OPTIONS)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    visible = {name: data for name, data in contents(tmp_path / "out").items() if "/." not in f"/{name}"}
    assert visible.items() <= contents(tmp_path / "whole").items()
    assess_folder(estimator, frames / "outputs", tmp_path / "out", **OPTIONS)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.parametrize("room", [0, 20_000, 60_000, 80_000])
def test_a_disk_that_refuses_the_journal_stops_the_run_and_it_resumes(estimator, frames, tmp_path, room):
    assess_folder(estimator, frames / "outputs", tmp_path / "warm", **OPTIONS)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        with pytest.raises(OSError, match="/out"):
            assess_folder(estimator, frames / "outputs", tmp_path / "out", **OPTIONS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assess_folder(estimator, frames / "outputs", tmp_path / "out", **OPTIONS)
    assert contents(tmp_path / "out") == contents(tmp_path / "warm")


def test_a_full_disk_is_not_blamed_on_a_frame(estimator, frames, tmp_path, monkeypatch):
    def fill_up(source, target, rename=os.replace):
        if target.name == "004.png":
            raise OSError(errno.ENOSPC, "No space left on device")
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left.*004.png"):
        patch.setattr(os, "replace", fill_up)
        assess_folder(estimator, frames / "outputs", tmp_path / "out", **OPTIONS)
    assert assess_folder(estimator, frames / "outputs", tmp_path / "out", **OPTIONS).reused == 4
    assert_as_fresh(estimator, frames / "outputs", tmp_path / "out")


def test_only_what_changed_is_done_again(estimator, frames, tmp_path):
    outputs, out = frames / "outputs", tmp_path / "out"
    assess_folder(estimator, outputs, out, **OPTIONS)
    assert assess_folder(estimator, outputs, out, **OPTIONS).reused == 6
    before = os.stat(outputs / "001.npy")
    np.save(outputs / "001.npy", scene(7)[0])
    os.utime(outputs / "001.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    (outputs / "002.npy").rename(outputs / "new.npy")
    (out / "quality/003.png").unlink()
    assert assess_folder(estimator, outputs, out, **OPTIONS).reused == 3
    assert_as_fresh(estimator, outputs, out)
    other = copy(estimator)
    other._stages = [replace(estimator._fitted, typical=estimator._fitted.typical + 1)]
    assert assess_folder(other, outputs, out, **OPTIONS).reused == 0
    assert_as_fresh(other, outputs, out)


def test_pictures_follow_their_bound_and_exports_outlast_a_run_without_them(estimator, frames, tmp_path):
    for pictures, exports in ((9, ["quality"]), (3, []), (0, []), (1, [])):
        assess_folder(estimator, frames / "outputs", tmp_path / "out", pictures=pictures, exports=exports)
        assert len(list(tmp_path.glob("out/report_files/*"))) == 2 * min(pictures, 6)
        assert len(list(tmp_path.glob("out/quality/**/*.png"))) == 6


def test_bad_files_are_listed_and_stop_nothing(model, frames, tmp_path):
    good = {
        name: (frames / name).read_bytes()
        for name in ("outputs/000.npy", "outputs/001.npy", "outputs/002.npy", "images/003.png")
    }
    (frames / "outputs/000.npy").write_bytes(good["outputs/000.npy"][:500])
    np.save(frames / "outputs/001.npy", np.full((4, 48, 64), np.nan, np.float32))
    np.save(frames / "outputs/002.npy", scene(0, classes=5)[0])
    (frames / "images/003.png").unlink()
    command = ["assess", str(model), f"{frames}/outputs", "--images", f"{frames}/images", "-o", f"{tmp_path}/out"]
    assert CliRunner().invoke(app, command).exit_code == 2
    failed = pd.read_csv(tmp_path / "out/failed.csv", dtype=str)
    assert failed["frame"].tolist() == ["000", "001", "002", "003"]
    assert all(f"{name}.npy" in reason for name, reason in failed.to_numpy())
    assert set(pd.read_parquet(tmp_path / "out/segments.parquet")["frame"]) == {"drive/004", "drive/005"}
    for name, data in good.items():
        (frames / name).write_bytes(data)
    assert CliRunner().invoke(app, command).exit_code == 0
    assert not (tmp_path / "out/failed.csv").exists()


def test_a_run_in_which_every_frame_fails_raises_and_writes_nothing(estimator, tmp_path):
    write_frames(tmp_path, "ab", classes=6)
    with pytest.raises(InputError, match=r"a\.npy.*All 2 frames failed"):
        assess_folder(estimator, tmp_path / "outputs", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("name", ["report.html", "frames.csv", "quality/drive/004.png"])
def test_somebody_elses_file_is_never_overwritten(estimator, frames, tmp_path, name):
    out = tmp_path / "out"
    if "/" in name:  # Not even in a folder that holds earlier results.
        assess_folder(estimator, frames / "outputs", out, pictures=0)
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    before = contents(out)
    with pytest.raises(InputError, match=f"{name}: segtrust did not write"):
        assess_folder(estimator, frames / "outputs", out, **OPTIONS)
    assert contents(out) == before


def test_other_files_and_edited_exports_are_never_deleted(estimator, frames, tmp_path):
    out, mine = tmp_path / "out", ["notes.txt", "quality/mine.png", "quality/000.png", "report_files/mine.js"]
    assess_folder(estimator, frames / "outputs", out, **OPTIONS)
    for name in mine:
        (out / name).write_text("mine")
    (frames / "outputs/000.npy").unlink()
    assess_folder(estimator, frames / "outputs", out, pictures=0, exports=["quality"])
    assert all((out / name).read_text() == "mine" for name in mine)


@pytest.mark.parametrize("folder", ["outputs", "images/deeper", "link"])
def test_results_never_mix_with_inputs(estimator, frames, folder):
    (frames / "link").symlink_to("outputs")
    before = contents(frames)
    with pytest.raises(InputError, match="mix with the input"):
        assess_folder(estimator, frames / "outputs", frames / folder, images=frames / "images")
    assert contents(frames) == before


def test_two_runs_do_not_share_a_folder_and_a_damaged_journal_is_named(estimator, frames, tmp_path):
    journal = journal_path(str(tmp_path / "out"))
    with open_journal(journal), pytest.raises(InputError, match="another run"):
        assess_folder(estimator, frames / "outputs", tmp_path / "out")
    journal.write_bytes(b"rubbish" * 1000)
    with pytest.raises(InputError, match="journal is damaged"):
        assess_folder(estimator, frames / "outputs", tmp_path / "out")


def test_an_export_that_serves_as_an_input_is_not_overwritten(estimator, frames, tmp_path):
    outputs, out = [frames / "outputs/000.npy", frames / "outputs/001.npy"], tmp_path / "out"
    assess_folder(estimator, outputs, out, threshold=1, pictures=0)
    for labels in (out / "cleaned", sorted(out.glob("cleaned/*"))):
        with pytest.raises(InputError, match="mix with the input"):
            assess_folder(estimator, outputs, out, labels=labels, threshold=0.5)
