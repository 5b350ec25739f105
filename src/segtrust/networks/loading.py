"""From a network's name or object to the runner of its runtime, which is imported only now."""

from pathlib import Path
from typing import Any

from segtrust._runtime.errors import InputError
from segtrust.networks.runners import Format, Runner, brief


def load_runner(model: Any, kind: Format, name: str, device: str | None, threads: int) -> Runner:
    try:
        if kind == "onnx":
            from segtrust.networks.onnx_runner import OnnxRunner

            return OnnxRunner(Path(model), device, threads)
        from segtrust.networks.torch_loading import load_torch_runner

        return load_torch_runner(model, kind, device, threads)
    except InputError:
        raise
    except Exception as error:  # Each runtime has errors of its own, and a user's module may raise anything.
        raise InputError(f"{name}: the network cannot be loaded. {brief(error)}") from error
