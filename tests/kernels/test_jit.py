import gc
import importlib
import sys

from numba.core import caching

from segtrust._kernels import jit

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


def test_compiling_leaves_the_garbage_collector_as_it_was():
    def add(x):
        return x + 1

    add.__module__ = jit.__name__
    try:
        for switch, enabled in ((gc.disable, False), (gc.enable, True)):
            switch()
            jit.allocating(add).compile("int64(int64)")
            assert gc.isenabled() == enabled
    finally:
        gc.enable()
