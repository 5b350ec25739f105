"""From a file, a name or an object to a PyTorch runner on the right device. `torch.load` is never called."""

import copy
import inspect
import logging
import runpy
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from segtrust._runtime.errors import InputError
from segtrust.networks.huggingface import HuggingFaceRunner, is_pretrained, load_pretrained
from segtrust.networks.runners import Format
from segtrust.networks.torch_runner import TorchRunner, first_weight


def load_torch_runner(source: Any, kind: Format, device: str | None, threads: int) -> TorchRunner:
    best = device or ("cuda" if torch.cuda.is_available() else "cpu")
    model: Any
    if kind == "torchscript":
        model = torch.jit.load(source, map_location=best)
    elif kind == "exported":
        model = _load_exported(Path(source), best)
    elif kind == "huggingface":
        model, missing = load_pretrained(source)
        return HuggingFaceRunner(model.to(best), device, threads, missing)
    elif kind == "python":
        model = _import_network(str(source))
        model = model.to(best) if isinstance(model, torch.nn.Module) else model
    else:
        model = source
        weight = first_weight(model)
        if device and weight is not None and weight.device != torch.empty(0, device=device).device:
            model = copy.deepcopy(model).to(device)  # The user's module stays where it is.
    return (HuggingFaceRunner if is_pretrained(model) else TorchRunner)(model, device, threads)


def _load_exported(path: Path, device: str) -> torch.nn.Module:
    from torch.export.passes import move_to_device_pass

    logging.getLogger("segtrust").warning("%s: PyTorch unpickles parts of a .pt2 file. Run only ones you trust.", path)
    return move_to_device_pass(torch.export.load(path), device).module()


def _import_network(spec: str) -> Any:
    """`module:name` or `file.py:name`: a network, or a function without arguments that builds one."""
    home, _, name = spec.rpartition(":")
    is_file = home.endswith(".py")
    # As `python file.py` and `python -m module` do, and an installed command does not.
    folder = str(Path(home).resolve().parent if is_file else Path.cwd())
    sys.path.insert(0, folder)
    try:
        found = (runpy.run_path(home) if is_file else vars(import_module(home))).get(name)
        if callable(found) and not isinstance(found, torch.nn.Module) and _needs_no_arguments(found):
            found = found()
    finally:
        sys.path.remove(folder)
    if not callable(found):
        raise InputError(f"{spec}: {home} has no network called {name}, nor a function of that name that returns one.")
    return found


def _needs_no_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    return True
