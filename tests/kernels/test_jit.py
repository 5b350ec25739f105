import importlib
import sys

from numba.core import caching, cpu

from segtrust._kernels import ahead, jit
from tests.scenes import scene

KERNEL = """
from typing import NamedTuple
from segtrust._kernels.jit import kernel

class {name}(NamedTuple):
    value: int

@kernel
def first(pair):
    return pair.value
"""


def test_kernels_work_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert jit.kernel(lambda x: x + 1)(1) == 2


def test_the_cache_of_an_earlier_release_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("Old", "Renamed"):
        (tmp_path / "upgraded.py").write_text(KERNEL.format(name=name))
        sys.modules.pop("upgraded", None)
        importlib.invalidate_caches()
        module = importlib.import_module("upgraded")
        assert module.first(getattr(module, name)(3)) == 3
    assert list(tmp_path.rglob("*.nbi"))


def test_kernels_work_uncached_without_numbas_private_parts(monkeypatch):
    monkeypatch.setattr(caching.FunctionCache, "__init__", lambda self, function: None)
    monkeypatch.delattr(cpu, "CPUTargetOptions")
    double = jit.inner(lambda x: 2 * x)
    compiled = jit.kernel(lambda x: double(x) + 1)
    assert compiled(1) == 3 and compiled.stats.cache_path is None


def test_this_numba_has_the_private_parts():
    options = dict.fromkeys(["_nrt", "forceinline", "no_cpython_wrapper", "no_cfunc_wrapper"], True)
    assert jit._known(**options) == options
    assert jit.kernel(lambda x: x).stats.cache_path


def test_kernels_are_compiled_ahead_with_the_types_that_assess_gives_them(estimator):
    estimator.assess(*scene(0)[::2])
    for module, names in ahead.KERNELS.items():
        for name in names.split():
            kernel = getattr(importlib.import_module(f"segtrust.{module}"), name)
            assert ahead.signature(kernel) in kernel.signatures, name


def test_another_process_fills_the_cache(tmp_path, monkeypatch):
    importlib.import_module("segtrust.segments.runs")
    monkeypatch.setattr(ahead, "KERNELS", {"segments.runs": "paint", "not.imported": "kernel"})
    monkeypatch.setattr(ahead, "threads", lambda: 2)
    monkeypatch.setattr(ahead.numba.config, "CACHE_DIR", str(tmp_path))
    assert [process.wait() for process in ahead.start()] == [0]
    assert [file.name.split("-")[0] for file in tmp_path.rglob("*.nbi")] == ["runs.paint"]
    monkeypatch.setattr(sys, "executable", "/usr/bin/qgis")
    assert ahead.start() == []
