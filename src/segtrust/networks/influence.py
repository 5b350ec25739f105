"""Which of a module's weights can reach its result."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# Calls that tell a tensor's form, and nothing of its values.
_FORM = {"__get__", "__len__", "size", "dim", "numel", "stride", "is_contiguous", "is_floating_point"}


class Influence(TorchFunctionMode):
    """While it is active, follows the values of some named tensors through every PyTorch call.

    Gradients would not do: they miss buffers, and whatever passes through a comparison.
    """

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        # By memory, which views share. Each tensor is held, so that its address is not given out again.
        self._marked = {_address(tensor): (frozenset([name]), tensor) for name, tensor in tensors.items()}
        self._read_as_numbers: frozenset[str] = frozenset()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if names := self._marks((args, kwargs)):
            call = getattr(function, "__name__", "")
            made = list(_tensors(args[0] if call == "__setitem__" else result))
            for tensor in made:
                self._marked[_address(tensor)] = names | self._marks(tensor), tensor
            if not made and call not in _FORM:  # A number in Python may steer anything.
                self._read_as_numbers |= names
        return result

    def on(self, result: Any) -> frozenset[str]:
        """The names of the tensors that `result` may depend on."""
        return self._marks(result) | self._read_as_numbers

    def _marks(self, value: Any) -> frozenset[str]:
        found = (self._marked.get(_address(tensor)) for tensor in _tensors(value))
        return frozenset().union(*(entry[0] for entry in found if entry))


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)
