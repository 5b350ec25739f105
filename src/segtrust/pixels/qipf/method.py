"""QIPF: the quantum information potential field of a network's training logits (Singh and Principe)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from segtrust._runtime.arrays import beside, signed_log
from segtrust._runtime.errors import InputError
from segtrust._runtime.tensors import library, on_host
from segtrust._runtime.types import Array, ArrayOrPath, Classes, Outputs, PerFrame
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset, open_dataset
from segtrust.data.frame import Frame
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from segtrust.io.files import Location
from segtrust.io.model_file import read_model, write_model
from segtrust.networks.outputs import open_frames
from segtrust.pixels.maps import SoftmaxMaps, TopTwo
from segtrust.pixels.method import PixelMethod, each_frame, uniform_pixels
from segtrust.pixels.qipf.fields import Fields
from segtrust.pixels.qipf.probes import FAR_MARGIN, NO_FRAME, Probe, Validation, take_probe
from segtrust.pixels.qipf.readouts import READOUTS, Potentials, Readout, potentials_for, readout_without_labels
from segtrust.pixels.qipf.reservoir import Reservoir, widened
from segtrust.pixels.qipf.scopes import Scope
from segtrust.pixels.softmax import map_logits

_PROBED_FRAMES = 400  # At most so many give pixels to the cross-validation, which copies the fields for each.

_Work = Callable[[Potentials, TopTwo, Any], None]


class QIPF(PixelMethod):
    """Pixel uncertainty from how a pixel's logits lie among those of the fitting data. Higher is less certain.

    The quantum information potential field is a kernel density of training logits, which Hermite polynomials split
    into modes. Probabilities count as their logarithms.

    Parameters
    ----------
    scope : {"class", "pixel", "patch"}, default "class"
        Keep a field for each predicted class, each pixel location, or each patch.
    modes : int, default 12
        The number of Hermite modes.
    readout : {"learned", "contrast", "potential", "moment", "mode"}, optional
        What `uncertainty` gives. By default "learned" with labels, else "contrast", or "potential" if the scope is
        not "class". "moment" is the first moment, and "mode" the paper's: the index of the largest.
    samples : int, default 128
        The pixels that a field keeps.
    megabytes : float, default 512
        A cap on all fields together, which lowers `samples`.
    factor : float, optional
        The multiple of Silverman's bandwidth. By default it is chosen by cross-validation.
    patch : int, default 8
        A patch's side in pixels.
    seed : int, default 0
        The same seed and data give the same fields.

    Attributes
    ----------
    fields : Fields
        After `fit`, the samples and bandwidths. `readout` and `factor` are then what was chosen.

    References
    ----------
    Singh and Principe, "Quantifying Model Uncertainty for Semantic Segmentation using Operators in the RKHS".

    Examples
    --------
    >>> segtrust.QIPF(factor=1).fit("new/outputs").uncertainty("labelled/outputs/000.npy").shape
    (48, 64)
    """

    fields: Fields

    def __init__(
        self,
        scope: str = "class",
        modes: int = 12,
        readout: str | None = None,
        *,
        samples: int = 128,
        megabytes: float = 512,
        factor: float | None = None,
        patch: int = 8,
        seed: int = 0,
    ) -> None:
        for name, value, least in (("modes", modes, 1), ("samples", samples, 1), ("seed", seed, 0)):
            if not isinstance(value, int | np.integer) or value < least:
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if not (0 < megabytes < math.inf and (factor is None or 0 < factor < 1e6)):
            raise InputError(f"megabytes and factor must be positive numbers, not {megabytes} and {factor}.")
        if readout not in (None, *READOUTS):
            raise InputError(f"readout must be one of {', '.join(READOUTS)}, not {readout!r}.")
        if readout == "contrast" and scope != "class":
            raise InputError("The contrast compares two classes' fields, so it needs scope='class'.")
        self._arguments = {"scope": scope, "modes": modes, "readout": readout, "samples": samples}
        self._arguments |= {"megabytes": megabytes, "factor": factor, "patch": patch, "seed": seed}
        self._scope = Scope(scope, patch)
        self.scope, self.modes, self.readout, self.factor = scope, int(modes), readout, factor
        self.samples, self.megabytes, self.seed = int(samples), megabytes, seed

    @property
    def offsets(self) -> np.ndarray:
        """The paper's E_k, (modes,): what makes each moment's least value over the fitting data zero."""
        self._require_fit()
        return self._readout.offsets

    def fit(
        self,
        outputs: Outputs,
        labels: PerFrame | None = None,
        images: PerFrame | None = None,
        ignore: int | Sequence[int] | None = None,
        *,
        bank: PerFrame | None = None,
        classes: Classes | None = None,
        layout: str | None = None,
        kind: str | None = None,
    ) -> Self:
        """Sample the fields, and fix the bandwidth and the read-out.

        Parameters
        ----------
        outputs : folder, sequence or network
            Each frame's scores, (classes, *spatial), best those of the network's own training frames.
        labels, images : folder or sequence, optional
            The learned read-out needs labels, and a network needs images.
        ignore : int or sequence of int, optional
            The label values that mean "unlabelled".
        bank : folder or sequence, optional
            Take the fields from these scores. `outputs` and `labels` then only choose the factor and the read-out.
        classes, layout, kind : optional
            How to read the frames; see `Conventions`.

        Returns
        -------
        Self
            This QIPF, fitted.

        Examples
        --------
        >>> segtrust.QIPF(factor=1).fit("new/outputs").readout
        'contrast'
        """
        dataset = open_frames(outputs, labels, images, Conventions(ignore, layout, kind, classes))
        return self._learn(dataset, None if bank is None else open_dataset(bank, conventions=dataset.spec))

    def _learn(self, dataset: Dataset, bank: Dataset | None = None) -> Self:
        """`fit` for open datasets. The fields' frames are read twice: for the sample, then for the offsets."""
        without_labels = readout_without_labels(self.scope)
        name = self._arguments["readout"] or (without_labels if dataset.labels is None else "learned")
        factor = self._arguments["factor"]
        if name == "learned" and dataset.labels is None:
            raise InputError("The learned read-out needs labels. Pass them to fit.")
        self.spec, first = None, (bank or dataset)[0].load()
        self.kind, self._scope = first.kind, self._scope.fitted_to(first)
        n_fields = self._scope.count(first.n_classes)
        reservoir = Reservoir(n_fields, first.n_classes, self.samples, self.megabytes, self.seed)
        probes, class_sizes = self._sample(dataset, bank, reservoir)
        fields = reservoir.fields()
        validation = Validation(probes, reservoir, fields, self.modes, class_sizes)
        self.readout = name
        self.factor = factor or validation.best_factor(without_labels if name == "learned" else name)
        self.fields, readout = widened(fields, self.factor), validation.readout(name, self.factor, self.seed)
        lowest = np.full(1 + self.modes, np.inf)
        for in_frame in each_frame(bank or dataset, "Fixing QIPF offsets", self._lowest, self.kind):
            lowest = np.minimum(lowest, in_frame)
        self._readout = replace(readout, offsets=-lowest[1:], far=min(readout.far, FAR_MARGIN * float(lowest[0])))
        return super()._learn(dataset)

    def _sample(self, dataset: Dataset, bank: Dataset | None, reservoir: Reservoir) -> tuple[list[Probe], np.ndarray]:
        """Fill the reservoir. Gives the probes, and how many of the fields' pixels each class is predicted at."""
        probes, class_sizes, step = [], np.zeros(dataset.spec.n_classes), math.ceil(len(dataset) / _PROBED_FRAMES)
        for frames in (dataset,) if bank is None else (bank, dataset):
            for number, frame, maps in each_frame(frames, "Sampling logits", lambda *given: given, self.kind):
                predicted = on_host(maps.predicted)
                field_ids = np.where(predicted.ravel() < 0, np.int32(-1), self._scope.fields_of(frame, predicted))
                if frames is (bank or dataset):
                    reservoir.offer(number, frame, field_ids)
                    class_sizes += np.bincount(predicted.ravel() + 1, minlength=frame.n_classes + 1)[1:]
                if frames is dataset and number % step == 0:
                    pixels = uniform_pixels(frame, min(len(dataset), _PROBED_FRAMES), (self.seed, number))
                    left_out = number if bank is None and len(dataset) > 1 else NO_FRAME
                    probes.append(take_probe(left_out, frame, maps, field_ids, pixels))
        return probes, class_sizes

    def _lowest(self, number: int, frame: Frame, maps: SoftmaxMaps) -> np.ndarray:
        """The least log ψ and the least of each mode in a frame."""
        lowest = [np.full(1 + self.modes, np.inf)]

        def record_lowest(potentials: Potentials, top_two: TopTwo, pixels: slice) -> None:
            xp = library(potentials.modes)
            values = xp.concatenate([potentials.log_psi[None], potentials.modes])
            values = values if frame.valid is None else xp.where(top_two.predicted < 0, math.inf, values)
            lowest.append(on_host(xp.amin(values, 1)))

        self._each_stretch("mode", frame, maps, record_lowest)
        return np.min(lowest, 0)

    def _each_stretch(self, readout: str, frame: Frame, maps: SoftmaxMaps, work: _Work) -> None:
        """Call `work(potentials, top_two, pixels)` on every slice of the flattened frame, on several threads."""
        xp, whole, field_ids = library(maps.doubt), maps.top_two, self._scope.fields_of(frame, maps.predicted)

        def run(logits: Any, pixels: slice) -> None:
            top_two = whole.at(pixels)
            rival = xp.asarray(top_two.runner_up, dtype=xp.int32)
            work(potentials_for(readout, self.modes, self.fields, logits, field_ids[pixels], rival), top_two, pixels)

        map_logits(frame, run)

    def _planes(self, count: int, dtype: str, readout: str, frame: Frame, maps: SoftmaxMaps, fill: _Work) -> Any:
        """(count, *spatial), which `fill(potentials, top_two, into)` fills by stretches; 0 where there is no data."""
        self._require_fit()
        xp = library(maps.doubt)
        planes = xp.empty((count, math.prod(frame.shape)), dtype=getattr(xp, dtype), device=maps.doubt.device)

        def fill_stretch(potentials: Potentials, top_two: TopTwo, pixels: slice) -> None:
            fill(potentials, top_two, planes[:, pixels])

        self._each_stretch(readout, frame, maps, fill_stretch)
        if frame.valid is not None:
            planes[:, maps.predicted.reshape(-1) < 0] = 0
        return planes.reshape(count, *frame.shape)

    def moments(self, scores: ArrayOrPath, valid: Array | None = None) -> Any:
        """Compute the paper's moments H_1 to H_modes at each pixel of one frame.

        Parameters
        ----------
        scores : array, tensor or path
            Logits or probabilities, (classes, *spatial).
        valid : array of bool, optional
            Of the frame's shape, and False for pixels without data.

        Returns
        -------
        array or tensor
            Of shape (modes, *spatial). They are float64, because a pole can make an offset huge.

        Examples
        --------
        >>> segtrust.QIPF(modes=4, factor=1).fit("new/outputs").moments("labelled/outputs/000.npy").shape
        (4, 48, 64)
        """
        frame = as_frame(scores, valid=valid, conventions=self._require_fit())
        offsets = beside(self.offsets[:, None], frame.scores)

        def fill(potentials: Potentials, top_two: TopTwo, into: Any) -> None:
            library(into).add(potentials.modes, offsets, out=into)

        return self._planes(self.modes, "float64", "mode", frame, self._checked_maps(frame), fill)

    def rate(self, frame: Frame, maps: SoftmaxMaps) -> Any:
        def fill(potentials: Potentials, top_two: TopTwo, into: Any) -> None:
            into[0] = self._readout(potentials, top_two)

        return self._planes(1, "float32", str(self.readout), frame, maps, fill)[0]

    @property
    def _heatmap_names(self) -> list[str]:
        return [f"qipf_{k or 'potential'}" for k in range(1 + self.modes)]

    def _with_heatmaps(self, frame: Frame) -> Frame:
        """The frame with the heatmaps qipf_potential and qipf_1 onwards: ψ and the modes, on logarithmic scales."""

        def fill(potentials: Potentials, top_two: TopTwo, into: Any) -> None:
            into[0], into[1:] = signed_log(-potentials.log_psi), signed_log(potentials.modes)

        planes = self._planes(1 + self.modes, "float32", "mode", frame, self._checked_maps(frame), fill)
        return replace(frame, heatmaps={**frame.heatmaps, **dict(zip(self._heatmap_names, planes, strict=True))})

    def save(self, path: Location) -> None:
        """Write the fitted QIPF to one file.

        Parameters
        ----------
        path : path or URL
            The file, which `QIPF.load` reads.

        Examples
        --------
        >>> segtrust.QIPF(factor=1).fit("new/outputs").save("bank.qipf")
        """
        write_model(path, self._state(), "qipf")

    @classmethod
    def load(cls, path: Location) -> QIPF:
        """Read a file that `save` wrote.

        Parameters
        ----------
        path : path or URL
            The file. It can run no code.

        Returns
        -------
        QIPF
            The fitted QIPF.

        Examples
        --------
        >>> segtrust.QIPF(modes=4, factor=1).fit("new/outputs").save("bank.qipf")
        >>> segtrust.QIPF.load("bank.qipf").modes
        4
        """
        return read_model(path, "qipf", cls._restore)

    def _state(self) -> dict[str, Any]:
        spec = self._require_fit()
        return {
            "options": {name: getattr(self, name) for name in ("modes", "samples", "megabytes", "factor", "seed")},
            "scope": vars(self._scope),
            "kind": self.kind,
            "spec": spec.state(),
            "fields": vars(self.fields),
            "readout": self._readout.state(),
        }

    @classmethod
    def _restore(cls, state: Mapping[str, Any]) -> QIPF:
        """Take back a `state()` that may be hostile."""
        scope, spec = Scope(**state["scope"]), InputSpec.restore(state["spec"])
        qipf = cls(scope.name, readout=state["readout"]["name"], patch=scope.patch, **state["options"])
        classes = spec.n_classes
        qipf._scope, qipf.spec, qipf.kind = scope, spec, str(state["kind"])
        qipf.fields = Fields.restore(state["fields"], scope.count(classes), classes)
        qipf._readout = Readout.restore(state["readout"], qipf.modes, classes)
        return qipf


def as_qipf(qipf: Any, bank: Any, spec: InputSpec, seed: int) -> QIPF | None:
    """A fitted QIPF or its file, or else one fitted now on the outputs in `bank`, or None without either."""
    if qipf is not None and bank is not None:
        raise InputError("Give a fitted QIPF or a bank to fit one on, not both.")
    if bank is not None:
        return QIPF(seed=seed)._learn(open_dataset(bank, conventions=spec))
    return qipf if qipf is None or isinstance(qipf, QIPF) else QIPF.load(qipf)
