"""Network: one interface to whatever turns images into scores."""

from __future__ import annotations

import json
import logging
import os
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import threads
from segtrust._runtime.tensors import is_float
from segtrust._runtime.types import ArrayOrPath, NetworkLike
from segtrust.data.conventions import NO_OPTIONS, Conventions, Numbers
from segtrust.data.images import read_image
from segtrust.data.scores.resize import resized
from segtrust.networks.batches import Batches
from segtrust.networks.loading import load_runner
from segtrust.networks.runners import Runner, brief, network_format
from segtrust.networks.settings import DEFAULT_OVERLAP, Settings
from segtrust.networks.tiles import run_tiled


class Network:
    """A segmentation network, to be called on an image or given to `fit` in place of its outputs.

    Parameters
    ----------
    model : module, function, path or str
        A PyTorch module; a function of a float tensor (batch, bands, *spatial); an ONNX, TorchScript or .pt2 file;
        "module:name" or "file.py:name"; or a Hugging Face name or folder. It is loaded when first needed.
    mean, std : float or sequence of float, optional
        First, 8-bit pictures are scaled to 0..1, and all else keeps its units. Then `mean` is subtracted, and the rest
        is divided by `std`.
    device : str, optional
        Where to run, such as "cuda".
    batch_size : int, default 1
        So many tiles, or images of one size, run at once.
    tile : int or sequence of int, optional
        Cut images into tiles of this size.
    overlap : float, optional
        The share by which tiles overlap; 0.25 by default.

    Examples
    --------
    >>> from torch import nn
    >>> network = segtrust.Network(nn.Conv2d(3, 4, 1), mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    >>> network("new/images/000.png").shape
    (4, 48, 64)
    """

    def __init__(
        self,
        model: NetworkLike,
        mean: Numbers | None = None,
        std: Numbers | None = None,
        device: str | None = None,
        batch_size: int = 1,
        tile: Numbers | None = None,
        overlap: float | None = None,
    ) -> None:
        self.name = (
            os.fspath(model)
            if isinstance(model, str | os.PathLike)
            else getattr(model, "__name__", type(model).__name__)
        )
        if (kind := network_format(model)) is None:
            raise InputError(
                f"{self.name} is not a network: give an ONNX, TorchScript or .pt2 file, a Hugging Face name or folder, "
                "or file.py:function. Checkpoints are never unpickled: let that function build the module and load one."
            )
        if batch_size < 1:
            raise InputError(f"The batch size must be 1 or more, not {batch_size}.")
        self.model = _anchored(self.name, kind) if isinstance(model, str | os.PathLike) else model
        self.batch_size = batch_size
        self.device = None if device is None else str(device)
        self.lock = threading.RLock()  # Frames are worked on by several threads, and few networks are made for that.
        self._kind = kind
        self._settings = Settings.checked(mean, std, tile, overlap)
        self._threads = threads()  # Not when loading, which may happen on a worker that is allowed only one.
        self._token = uuid.uuid4().hex
        self._runner: Runner | None = None
        self._expected_weights: str | None = None

    def __call__(self, image: ArrayOrPath) -> Any:
        """Run the network on one image.

        Parameters
        ----------
        image : array, tensor or path
            The picture or scan.

        Returns
        -------
        array or tensor
            Float32 scores, (classes, *spatial), at the size of the image. They are a NumPy array, unless a PyTorch
            network made them on a CUDA device in one piece.

        Examples
        --------
        >>> segtrust.Network(lambda batch: batch[:, :2])("new/images/000.png").shape
        (2, 48, 64)
        """
        return self._run([read_image(image)])[0]

    def _run(self, images: Sequence[np.ndarray]) -> list[Any]:
        """The scores of each of a few images (*spatial, bands), in as few batches as their sizes and types allow."""
        if tile := self._settings.tile:
            overlap = DEFAULT_OVERLAP if self._settings.overlap is None else self._settings.overlap
            return [run_tiled(self._forward, image, tile, overlap, self.batch_size) for image in images]
        alike = groupby(images, lambda image: (image.shape, image.dtype))
        return [scores for _, batch in alike for scores in self._forward(np.stack(list(batch)))]

    def _require_images(self, images: Any) -> Any:
        if images is None:
            if self._kind == "huggingface" and not os.path.exists(self.name):  # More likely a mistyped folder.
                raise InputError(f"{self.name}: there is no such file or folder. A Hugging Face model needs --images.")
            raise InputError(f"{self.name} is a network, so it needs the images. Give them with --images.")
        return images

    def _score_column(
        self, images: Sequence[Any], options: Conventions = NO_OPTIONS, sampled: Sequence[int] = ()
    ) -> Callable[[int], Callable[[], Any]]:
        """From an image's position to a function that computes its scores. Those of the `sampled` ones are kept."""
        return Batches(self._run, self._images_at_once, options).scorers(images, sampled).__getitem__

    @property
    def _images_at_once(self) -> int:
        return 1 if self._settings.tile else self.batch_size

    def _load(self) -> Runner:
        with self.lock:
            if self._runner is None:
                runner = load_runner(self.model, self._kind, self.name, self.device, self._threads)
                if self._expected_weights and runner.digest() != self._expected_weights:
                    raise InputError(
                        f"{self.name} has other weights on this worker than where the run started. "
                        "Give all machines the same file at the same path."
                    )
                self._runner = runner
            return self._runner

    @property
    def _stored_settings(self) -> dict[str, Any]:
        """What decides the scores, as JSON values: normalisation, tiles, and a hash of the weights if there are any."""
        return {**self._settings.state(), "weights": self._load().digest()}

    @cached_property
    def _fingerprint(self) -> str:
        """Equal only for networks that give the same scores. A function has no weights to hash, and equals no other."""
        settings = self._stored_settings
        return json.dumps(settings) if settings["weights"] else self._token

    def _as_fitted(self, fitted: Mapping[str, Any]) -> Network:
        """This network with the `_stored_settings` of the one that a model was fitted on. Differences are reported."""
        settings = self._settings.following(Settings.restore(fitted))
        network = Network(self.model, device=self.device, batch_size=self.batch_size, **settings.state())
        network._runner, network.lock = self._load(), self.lock
        weights = self._load().digest()
        if weights and fitted["weights"] and weights != fitted["weights"]:
            logging.getLogger("segtrust").warning(
                "%s is not the network that the model was fitted on. Unless it is an export of that one, fit again.",
                self.name,
            )
        return network

    @cached_property
    def _shipped_weights(self) -> str | None:
        """The hash that a cluster's worker must find, if it loads the network itself by its name."""
        return self._load().digest() if isinstance(self.model, str) else None

    def __reduce__(self) -> tuple[Any, ...]:
        build = partial(Network, self.model, device=self.device, batch_size=self.batch_size, **self._settings.state())
        return _unpickled, (self._token, build, self._shipped_weights)

    def _forward(self, pixels: np.ndarray) -> list[Any]:
        runner = self._load()
        try:
            with self.lock:
                scores = runner(pixels, self._settings)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} failed on images of size {pixels.shape[1:-1]} with {pixels.shape[-1]} bands. "
                f"If it needs another size or less memory, give --tile. {brief(error)}"
            ) from error
        return _at_image_size(scores, pixels.shape[:-1], self.name)


def _anchored(name: str, kind: str) -> str:
    """A name that means the same file on a cluster's worker, and after the current folder has changed."""
    if kind != "python":
        return name if kind == "huggingface" and not os.path.isdir(name) else os.path.abspath(name)
    home, _, function = name.rpartition(":")
    return f"{os.path.abspath(home)}:{function}" if home.endswith(".py") else name


def as_network(model: Any) -> Network:
    """A `Network` as it is, and anything else wrapped in one."""
    return model if isinstance(model, Network) else Network(model)


def _at_image_size(scores: Any, shape: tuple[int, ...], name: str) -> list[Any]:
    """Float32 (classes, *spatial) for each of the images of `shape`, which is (batch, *spatial)."""
    if not is_float(scores):
        raise InputError(f"{name} returns {scores.dtype} labels. segtrust needs the scores from before the argmax.")
    found = tuple(scores.shape)
    has_classes_last = found[:-1] == shape and found[2:] != shape[1:]
    if found == shape:
        scores = scores[:, None]
    elif len(found) != len(shape) + 1 or found[0] != shape[0] or has_classes_last:
        raise InputError(f"{name} returns {found} for images {shape}. Make it return (batch, classes, *spatial).")
    if tuple(scores.shape[2:]) != shape[1:]:
        return [resized(each, shape[1:], name) for each in scores]
    return list(scores.astype(np.float32, copy=False) if isinstance(scores, np.ndarray) else scores)


_last_unpickled: dict[str, Network] = {}


def _unpickled(token: str, build: Callable[[], Network], weights: str | None) -> Network:
    """A cluster's worker gets the network with every frame, and should load it only once."""
    if (network := _last_unpickled.get(token)) is None:
        network = build()
        network._token, network._expected_weights = token, weights
        _last_unpickled.clear()
        _last_unpickled[token] = network
    return network
