"""The bounded map on a real Dask scheduler with two worker processes, on loopback."""

import os
import signal
import socket
import time
from contextlib import suppress
from functools import partial

import dask
import distributed
import numpy as np
import pytest
from typer.testing import CliRunner

from segtrust import InputError, QualityEstimator, assess_folder, check, load, rank
from segtrust._runtime.cluster import _Shipment
from segtrust._runtime.parallel import bounded_map, threads
from segtrust.batch.journal import Journal
from segtrust.cli import app
from segtrust.data.source import Source
from segtrust.networks.backbone import _load_encoder
from segtrust.networks.encoder import Encoder
from tests.batch.folders import contents, write_frames
from tests.scenes import scenes


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as started:
        yield started


@pytest.fixture
def address(cluster):
    cluster.wait_for_workers(2)
    return cluster.scheduler_address


class Counted:
    """Work that leaves a line in a file whenever it is unpickled."""

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        self.__dict__ = state
        with open(self.log, "a") as file:
            print(os.getpid(), file=file)

    def __call__(self, item):
        time.sleep(0.005)
        return item * item, os.getpid(), threads()


def die_once(flag):
    with suppress(FileExistsError):
        flag.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)


def die_midway(flag, item):
    if item == 40:
        die_once(flag)
    return -item


class Deadly(_Shipment):
    """It kills one worker as it arrives, and one as it is taken back."""

    def __init__(self, folder, work):
        super().__init__(work)
        self.folder = folder

    def setup(self, worker):
        die_once(self.folder / "first")

    def teardown(self, worker):
        if (self.folder / "midway").exists():  # Sending the work again also takes it back.
            die_once(self.folder / "last")


def refuse_seven(item):
    if item == 7:
        raise InputError("seven")
    return item


def test_results_come_in_order_and_each_worker_gets_the_work_once(cluster, address, tmp_path):
    squares, workers, limits = zip(*bounded_map(Counted(tmp_path / "log"), range(100), address), strict=True)
    assert list(squares) == [i * i for i in range(100)]
    assert len(set(workers) - {os.getpid()}) == 2
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted(set(workers))
    assert set(limits) == {1}
    assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("segtrust")]


def test_work_in_flight_is_bounded(address):
    items = iter(range(10**9))
    results = bounded_map(abs, items, address)
    assert [next(results) for _ in range(1000)] == list(range(1000))
    results.close()
    assert next(items) <= 1000 + 5 * 64


def test_errors_keep_their_type(address):
    with pytest.raises(InputError, match="seven"):
        list(bounded_map(refuse_seven, range(20), address))


def test_a_killed_worker_loses_nothing_at_any_time(address, tmp_path, monkeypatch):
    monkeypatch.setattr("segtrust._runtime.cluster._Shipment", partial(Deadly, tmp_path))
    assert list(bounded_map(partial(die_midway, tmp_path / "midway"), range(80), address)) == [-i for i in range(80)]
    assert sorted(os.listdir(tmp_path)) == ["first", "last", "midway"]


def test_an_address_without_a_scheduler_is_named():
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"):
            list(bounded_map(abs, [1], address))


def test_a_folder_equals_the_local_one_when_a_worker_is_killed_midway(
    cluster, address, estimator, tmp_path, monkeypatch
):
    write_frames(tmp_path, [f"{i:03}" for i in range(30)])
    (tmp_path / "outputs/007.npy").write_text("damaged")
    monkeypatch.chdir(tmp_path)  # The workers stay where they are.
    options = {"images": "images", "pictures": 3, "exports": ["quality"]}
    assess_folder(estimator, "outputs", "local", **options)
    workers, add = {worker.pid for worker in cluster.workers.values()}, Journal.add

    def add_and_kill(journal, record):
        if record.name == "003" and len(workers) == 2:
            os.kill(workers.pop(), signal.SIGKILL)
        add(journal, record)

    monkeypatch.setattr(Journal, "add", add_and_kill)
    monkeypatch.setattr(Source, "load", None)  # The driver reads no frame.
    assert list(assess_folder(estimator, "outputs", "cluster", scheduler=address, **options).failed) == ["007"]
    assert len(workers) == 1 and contents(tmp_path / "cluster") == contents(tmp_path / "local")


def test_fit_on_the_cluster_gives_the_local_model(address, workspace, tmp_path):
    command = ["fit", f"{workspace}/labelled/outputs", f"{workspace}/labelled/labels", "--model", "linear", "-o"]
    for options in ([f"{tmp_path}/local"], [f"{tmp_path}/cluster", "--scheduler", address]):
        assert CliRunner().invoke(app, command + options).exit_code == 0
    assert load(tmp_path / "cluster").fingerprint == load(tmp_path / "local").fingerprint


def test_workers_read_and_write_through_urls(address, estimator, frames, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assess_folder(estimator, frames / "outputs", tmp_path / "local", pictures=1)
    assess_folder(estimator, f"file://{frames}/outputs", f"file://{tmp_path}/url", pictures=1, scheduler=address)
    local, url = contents(tmp_path / "local"), contents(tmp_path / "url")
    assert url == local | {"report.html": url["report.html"]}  # The page's title names the outputs.


def test_the_backbone_runs_on_workers_that_each_load_it_once(address, backbone, tmp_path, monkeypatch):
    logits, labels, images = scenes(8, 7000)  # No other test has left these in the cache.
    rivals = [np.roll(each, 3, 2) for each in logits]

    def results(name, scheduler):
        options = {"backbone": backbone, "scheduler": scheduler}
        check(logits, tmp_path / name, images, pictures=2, **options)
        ranking = rank([logits, rivals], images, **options)
        fitted = QualityEstimator("linear").fit(logits, labels, images, patches=64, quiet=True, **options)
        return contents(tmp_path / name), str(ranking), fitted.fingerprint

    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "embed", None)  # The driver embeds nothing.
        there = results("there", address)
    with distributed.Client(address) as client:
        loads = client.run(_encoder_loads)
    assert [misses for _, misses in loads.values()] == [1, 1] and sum(hits for hits, _ in loads.values()) >= 2 * 8 - 2
    monkeypatch.setenv("SEGTRUST_CACHE_GB", "0")
    assert results("here", None) == there


def _encoder_loads():
    return _load_encoder.cache_info()[:2]
