import importlib
import sys

from numba.core import caching

from segtrust.kernels import jit

KERNEL = """
from typing import NamedTuple
from segtrust.kernels.jit import kernel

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
