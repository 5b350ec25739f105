"""QualityEstimator: learn from a few labelled frames, then rate frames that have no labels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust._runtime.parallel import bounded_map
from segtrust._runtime.types import (
    Array,
    ArrayOrPath,
    Batch,
    Classes,
    Groups,
    Heatmaps,
    LabelledBatches,
    Model,
    NetworkLike,
    Outputs,
    PerFrame,
)
from segtrust.data.batches import batch_frames
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.data.labelled_batches import unbatched
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
from segtrust.data.stack import stacks
from segtrust.decisions.guarantee import Threshold
from segtrust.decisions.verdicts import PassMark, pass_mark
from segtrust.estimator.assessment import Assessment, check_promise
from segtrust.estimator.calibrating import calibrated
from segtrust.estimator.fit import Fitted, fit_again
from segtrust.estimator.predict import assess
from segtrust.estimator.stages import (
    OPINIONS,
    fit_stages,
    restore_stages,
    richest,
    sources_of,
    summarise_stages,
)
from segtrust.estimator.validation import summarise
from segtrust.estimator.video import VideoAssessor
from segtrust.inputs import Inputs, gather_inputs
from segtrust.io.files import Location
from segtrust.io.model_file import read_model, state_checksum, write_model
from segtrust.models.factory import needs_of
from segtrust.networks.backbone import NONE, Backbone
from segtrust.networks.runners import network_format
from segtrust.networks.settings import Settings
from segtrust.opinions.advice import Advice
from segtrust.opinions.advisor import BACKBONE, Advisor
from segtrust.opinions.disagreement import HEATMAPS
from segtrust.opinions.ensembles import ENSEMBLE, Passes
from segtrust.opinions.flips import FLIPS
from segtrust.opinions.video import VIDEO
from segtrust.pixels.qipf.method import QIPF, as_qipf


class QualityEstimator:
    """Learn from labelled frames which pixels, segments and frames of one network's predictions to trust.

    Each predicted segment is described by the network's scores, its neighbours and any second opinions. A meta-model
    learns from those features whether the segment is false, and its IoU. Its estimates are calibrated on frames that
    it did not train on.

    Parameters
    ----------
    model : str or scikit-learn estimator, default "default"
        The meta-model: "default", "linear", "boosting", or a name or spec of the graph paper's networks, such as "LS".
        Or a scikit-learn classifier for `p_false`, a regressor for the IoU, or a pair of them.
    seed : int, default 0
        The same seed and data give the same model.

    See Also
    --------
    check : Rankings that need no labels.

    References
    ----------
    Heinert, Tilgner, Palm and Rottmann, "Uncertainty and Prediction Quality Estimation for Semantic Segmentation via
    Graph Neural Networks" (2024).

    Examples
    --------
    >>> segtrust.QualityEstimator("linear")
    QualityEstimator(model='linear', seed=0, not fitted)
    """

    def __init__(self, model: Model = "default", seed: int = 0) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
        needs_of(model)
        self.model, self.seed = model, int(seed)
        self.network: Mapping[str, Any] | None = None
        """How `fit` ran the network, if it was given one."""
        self.advisor: Advisor | None = None
        """The backbone and its read-outs, if `fit` had one."""
        self._stages: list[Fitted] = []
        self._video_groups: str | None = None

    def fit(
        self,
        outputs: Outputs | Inputs | LabelledBatches,
        labels: PerFrame | None = None,
        images: PerFrame | None = None,
        ignore: int | Sequence[int] | None = None,
        groups: Groups | None = None,
        *,
        backbone: Location | None = None,
        flips: bool = False,
        video: bool = False,
        patches: int | None = None,
        bank_images: PerFrame | None = None,
        bank_labels: PerFrame | None = None,
        unlabelled_outputs: Outputs | None = None,
        unlabelled_images: PerFrame | None = None,
        heatmaps: Heatmaps | None = None,
        ensemble: Sequence[Outputs] = (),
        passes: Passes | None = None,
        qipf: QIPF | Location | None = None,
        bank: PerFrame | None = None,
        classes: Classes | None = None,
        background: int | None = None,
        layout: str | None = None,
        kind: str | None = None,
        size: Sequence[int] | None = None,
        threshold: float | None = None,
        scale: float | None = None,
        mapping: str | None = None,
        image_mean: float | Sequence[float] | None = None,
        image_std: float | Sequence[float] | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        quiet: bool = False,
    ) -> QualityEstimator:
        """Learn from labelled frames that the network was not trained on, and print the score in validation.

        Parameters
        ----------
        outputs : folder, sequence, network, Inputs or iterable of batches
            Each frame's logits or probabilities, (classes, H, W) or (classes, D, H, W), as arrays, tensors or paths.
            Or the network that makes them from `images`. Or a loop's batches, each a tuple (scores, labels) or
            (scores, labels, images) with the frames along the first axis; they wait in a temporary file.
        labels : folder or sequence
            Each frame's true classes, (H, W) or (D, H, W). Folders are paired by name, and sequences by position.
        images : folder or sequence, optional
            Each frame's picture or scan. A network and a backbone need them.
        ignore : int or sequence of int, optional
            The label values that mean "unlabelled". By default 255, wherever it cannot be a class.
        groups : str or sequence, optional
            Each frame's video or patient, or a pattern that finds it in the frame's name. Validation keeps them whole.
        backbone : str or path, optional
            A frozen image model that gives second opinions: "dinov2", another Hugging Face name, or a folder.
        flips, video : bool, default False
            Further second opinions; see `Inputs`.
        patches : int, optional
            How many patches the backbone sees at once; 1024 by default. Fewer are faster.
        bank_images, bank_labels : folder or sequence, optional
            The network's own training set, from which the backbone's read-out also learns.
        unlabelled_outputs, unlabelled_images : folder or sequence, optional
            Frames without labels, best those that you will assess. The backbone also learns from their predictions,
            which helps where few frames are labelled.
        heatmaps : mapping, optional
            Further pixel scores by name, each a folder or a sequence. `assess` then needs them too.
        ensemble : sequence, optional
            Further members' outputs, or networks. Their disagreement becomes such heatmaps.
        passes : callable, optional
            From an image to the scores of dropout passes, which are used like an ensemble's.
        qipf : QIPF or path, optional
            A fitted QIPF, whose modes become features.
        bank : folder or sequence, optional
            The network's outputs on its training frames, to fit such a QIPF on.
        classes, background, layout, kind, size, threshold, scale, mapping, image_mean, image_std : optional
            How to read the frames; see `Conventions`. They are stored with the model.
        device : str, optional
            Where to train, such as "cuda". By default, where the scores are.
        scheduler : str, optional
            The address of a Dask cluster that reads the frames.
        quiet : bool, default False
            Do not print `summary`.

        Returns
        -------
        QualityEstimator
            This one, fitted.

        Examples
        --------
        >>> segtrust.QualityEstimator("linear").fit("labelled/outputs", "labelled/labels", quiet=True)
        QualityEstimator(model='linear', seed=0, fitted on 4 classes)
        """
        options = Conventions(
            ignore, layout, kind, classes, background, size, threshold, scale, mapping, image_mean, image_std
        )
        inputs = gather_inputs(
            *unbatched(outputs, labels, images),
            groups=groups,
            heatmaps=heatmaps,
            ensemble=ensemble,
            passes=passes,
            flips=flips or None,
            video=video or None,
            conventions=options,
        )
        dataset = inputs._require_labels("Fitting")._open()
        if (unlabelled_outputs is None) != (unlabelled_images is None):
            raise InputError("Give both --unlabelled-outputs and --unlabelled-images.")
        unlabelled = None
        if unlabelled_outputs is not None:
            settings = dataset.network._stored_settings if dataset.network else None
            unlabelled = Inputs(unlabelled_outputs, None, unlabelled_images)._open(dataset.spec, settings)
        advice = Advice.checked(dataset, backbone, patches, bank_images, bank_labels, unlabelled)
        self._learn(dataset, as_qipf(qipf, bank, dataset.spec, self.seed), device, scheduler, advice)
        self._video_groups = inputs.groups if inputs.video and isinstance(inputs.groups, str) else None
        if not quiet:
            print(self.summary())
        return self

    def _learn(
        self,
        dataset: Dataset,
        qipf: QIPF | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        advice: Advice | None = None,
    ) -> QualityEstimator:
        """`fit` for an open dataset."""
        self._stages, self.advisor = fit_stages(dataset, self.model, self.seed, advice, qipf, device, scheduler)
        self.network = dataset.network._stored_settings if dataset.network else None
        return self

    def assess(
        self,
        scores: ArrayOrPath | NetworkLike,
        image: ArrayOrPath | None = None,
        pixels: bool = False,
        *,
        valid: Array | None = None,
        heatmaps: Mapping[str, ArrayOrPath] | None = None,
        layout: str | None = None,
        kind: str | None = None,
        size: Sequence[int] | None = None,
        scale: float | None = None,
        mapping: str | None = None,
        image_mean: float | Sequence[float] | None = None,
        image_std: float | Sequence[float] | None = None,
    ) -> Assessment:
        """Estimate the quality of one frame, its segments and its classes, without labels.

        Parameters
        ----------
        scores : array, tensor, path or network
            Logits or probabilities, (classes, H, W) or (classes, D, H, W). A network is run on `image`, and for a
            model fitted with `flips` also on its flipped and scaled copies.
        image : array, tensor or path, optional
            The frame's picture or scan. With it, a model that has a backbone uses that.
        pixels : bool, default False
            Also compute `p_error`, each pixel's probability of being wrong.
        valid : array of bool, optional
            Of the frame's shape, and False for pixels without data.
        heatmaps : mapping, optional
            This frame's map for each heatmap that `fit` had.
        layout, kind, size, scale, mapping, image_mean, image_std : optional
            Where this frame differs from those of `fit`; see `Conventions`.

        Returns
        -------
        Assessment
            The estimates. Read its `drifted` first.

        Examples
        --------
        >>> result = segtrust.load("model.segtrust").assess("new/outputs/000.npy", "new/images/000.png", pixels=True)
        >>> result.p_error.shape
        (48, 64)
        """
        spec = self._fitted.spec
        if not layout is kind is size is scale is mapping is image_mean is image_std is None:
            spec = spec.amended(
                Conventions(None, layout, kind, None, None, size, None, scale, mapping, image_mean, image_std)
            )
        if callable(scores):
            maps = {name: [each] for name, each in (heatmaps or {}).items()}
            inputs = Inputs(
                scores, None, None if image is None else [image], heatmaps=maps, video=False, conventions=spec.options
            )
            if valid is not None:
                raise InputError(
                    "valid goes with scores. Run the network first, or mark such pixels in the image's file."
                )
            return self._assess_frame(self._open(inputs)[0].load(), pixels)
        return self._assess_frame(as_frame(scores, None, image, valid, heatmaps, spec), pixels)

    def assess_batch(
        self,
        scores: Batch,
        images: Batch | None = None,
        pixels: bool = False,
        *,
        valid: Batch | None = None,
        heatmaps: Mapping[str, Batch] | None = None,
        layout: str | None = None,
        kind: str | None = None,
        size: Sequence[int] | None = None,
        scale: float | None = None,
        mapping: str | None = None,
        image_mean: float | Sequence[float] | None = None,
        image_std: float | Sequence[float] | None = None,
    ) -> list[Assessment]:
        """Estimate the quality of several frames. It equals a loop of `assess`, and is much faster on small frames.

        Parameters
        ----------
        scores : array, tensor or sequence
            Logits or probabilities, (frames, classes, H, W) or (frames, classes, D, H, W). A tensor may be on any
            device, of any float type, and part of a graph of gradients. The frames of a sequence may differ in size.
        images : array, tensor or sequence, optional
            Each frame's picture or scan, with its bands first or last.
        pixels : bool, default False
            Also compute each frame's `p_error`.
        valid : array, tensor or sequence, optional
            (frames, *spatial), and False for pixels without data, such as a batch's padding.
        heatmaps : mapping, optional
            A batch of maps for each heatmap that `fit` had.
        layout, kind, size, scale, mapping, image_mean, image_std : optional
            Where these frames differ from those of `fit`; see `Conventions`. `layout` is that of one frame.

        Returns
        -------
        list of Assessment
            One for each frame, in their order.

        See Also
        --------
        QualityAccumulator : The quality of all batches together.

        Examples
        --------
        >>> import numpy as np
        >>> batch = np.stack([np.load(f"new/outputs/00{i}.npy") for i in range(4)])
        >>> results = segtrust.load("model.segtrust").assess_batch(batch)
        >>> len(results), results[0].segment_map.shape
        (4, (48, 64))
        """
        options = Conventions(None, layout, kind, None, None, size, None, scale, mapping, image_mean, image_std)
        frames = batch_frames(scores, images, valid, heatmaps or {}, self._fitted.spec.amended(options))
        return list(self._assess_frames(frames, pixels))

    def _assess_frames(self, frames: Iterable[Frame], pixels: bool = False) -> Iterator[Assessment]:
        """`assess_batch` for checked frames. Small ones are rated in stacks, and the stacks side by side."""
        groups = stacks(frames, singly=self.advisor is not None)
        first_two = list(islice(groups, 2))
        run = bounded_map if len(first_two) > 1 else map  # A single stack spreads its own work over the threads.
        return chain.from_iterable(run(partial(self._assess_stack, pixels=pixels), chain(first_two, groups)))

    def _assess_frame(self, frame: Frame, pixels: bool = False) -> Assessment:
        """`assess` for a checked frame. If it has labels, the result also holds the truth."""
        return self._assess_stack([frame], pixels)[0]

    def _assess_stack(self, frames: Sequence[Frame], pixels: bool) -> list[Assessment]:
        if self._fitted.heatmaps or frames[0].heatmaps:
            frames = [replace(each, heatmaps=self._in_fitted_order(each.heatmaps, each.origin)) for each in frames]
        if len(self._stages) == 1:
            return assess(self._fitted, frames, pixels)
        frames = list(map(self.advisor.attach, frames)) if self.advisor else frames
        stage = richest(self._stages, frames[0].opinions)
        return assess(stage, frames, pixels, tuple(each for each in self.opinions if each not in sources_of(stage)))

    def video(self) -> VideoAssessor:
        """Start to rate one video frame by frame, with the frame before as an opinion, and to track its segments.

        Returns
        -------
        VideoAssessor
            Its `assess` takes scores, an image and `pixels`. Its segments have a `track` and its `age` in frames.

        Examples
        --------
        >>> clip = segtrust.load("model.segtrust").video()
        >>> for name in ("000", "001"):
        ...     result = clip.assess(f"new/outputs/{name}.npy", f"new/images/{name}.png")
        >>> tracks = result.segments[["track", "age"]]
        """
        return VideoAssessor(self._assess_frame, self._fitted.spec)

    @property
    def opinions(self) -> list[str]:
        """The sources of second opinions that it was fitted with: "backbone", "flips", "ensemble" and "video"."""
        return sources_of(self._fitted)

    def without(self, *sources: str) -> QualityEstimator:
        """Drop some of the `opinions`, to get the thresholds and pass marks that hold without them.

        Parameters
        ----------
        *sources : str
            By default all. Without the backbone, no other source is used either.

        Returns
        -------
        QualityEstimator
            A copy. This one stays as it is.

        Examples
        --------
        >>> segtrust.load("model.segtrust").without("backbone").opinions
        []
        """
        if unknown := set(sources) - set(OPINIONS):
            raise InputError(f"There is no source {unknown.pop()!r}. Choose from {', '.join(OPINIONS)}.")
        dropped, other = set(sources or self.opinions), copy(self)
        other._stages = [stage for stage in self._stages if dropped.isdisjoint(sources_of(stage))]
        other.advisor = self.advisor if BACKBONE in other.opinions else None
        return other

    def _serving(self, inputs: Inputs) -> QualityEstimator:
        """This estimator without the opinions that these inputs cannot give, or that they turn off."""
        is_given = {
            BACKBONE: inputs.images is not None,
            FLIPS: inputs.flips is not False and network_format(inputs.outputs) is not None,
            ENSEMBLE: bool(inputs.ensemble or inputs.passes),
            VIDEO: inputs.video is not False,
        }
        lacking = [source for source in self.opinions if not is_given[source]]
        return self.without(*lacking) if lacking else self

    def _open(self, inputs: Inputs) -> Dataset:
        """Frames, read as `fit` read its own unless their conventions say otherwise."""
        heatmaps, computed = inputs.heatmaps or {}, dict.fromkeys(HEATMAPS if inputs.ensemble or inputs.passes else ())
        names = self._in_fitted_order({**heatmaps, **computed}, "the new frames")
        if inputs.flips and FLIPS not in self.opinions:
            raise InputError("The model was fitted without --flips. Leave it out, or fit again with it.")
        served = self._serving(inputs)
        video = inputs.video or inputs.video is None and (VIDEO in self.opinions or self._video_groups is not None)
        if served.advisor:
            served.advisor.backbone.check()
        return replace(
            inputs,
            heatmaps={name: heatmaps[name] for name in names if name in heatmaps},
            flips=inputs.flips or FLIPS in served.opinions,
            video=video,
            groups=self._video_groups if video and inputs.groups is None else inputs.groups,
        )._open(self._fitted.spec, self.network)

    def _reading(self, dataset: Dataset) -> QualityEstimator:
        """This estimator with the dataset's class names and background, which the user may have changed."""
        other = copy(self)
        other._stages = [replace(stage, spec=dataset.spec) for stage in self._stages]
        return other

    def threshold(
        self,
        max_false_rate: float = 0.05,
        confidence: float = 0.9,
        per_class: bool = False,
        min_iou: float | None = None,
    ) -> Threshold:
        """Find how much can be kept with at most a given share of false segments, for `Assessment.cleaned`.

        Parameters
        ----------
        max_false_rate : float
            The most false segments among those kept, pooled over frames.
        confidence : float
            The chance, over the draw of the labelled frames, that the threshold holds that rate.
        per_class : bool
            Keep the promise for each class at once. A class that cannot support it is logged, and gets -inf.
        min_iou : float, optional
            Count a segment as false below this IoU.

        Returns
        -------
        float, IouAtLeast or dict
            The largest `p_false` to keep, or with `min_iou` the smallest `iou_estimate`; or one for each class.

        Raises
        ------
        InputError
            If the labelled frames cannot support the promise. It says how many more would.

        Examples
        --------
        >>> estimator = segtrust.load("model.segtrust")
        >>> mask = estimator.assess("new/outputs/000.npy").cleaned(estimator.threshold(max_false_rate=0.2))
        """
        calibration = self._fitted.heads.calibration
        return calibration.threshold(max_false_rate, confidence, per_class, min_iou, self._rated_names())

    def pass_mark(self, min_dice: float, risk: float = 0.05, confidence: float = 0.9) -> PassMark:
        """Find from which estimated Dice a structure or a case may pass, for `Assessment.verdicts`.

        Parameters
        ----------
        min_dice : float
            The Dice that is good enough: of a class in a frame, and of a frame's mean over its classes.
        risk : float
            The most of the passed that may be below it.
        confidence : float
            The chance, over the draw of the labelled frames, that the mark holds that risk.

        Returns
        -------
        PassMark
            The least estimated Dice that passes, for a structure and for a case.

        Raises
        ------
        InputError
            If the labelled frames support the promise neither for structures nor for cases. It says how many more
            would. If they support only one, that is logged, and all of the other go to review.

        Examples
        --------
        >>> mark = segtrust.load("model.segtrust").pass_mark(min_dice=0.6, risk=0.3)
        >>> mark.structure >= 0.6
        True
        """
        if (history := self._fitted.heads.history) is None:
            raise fit_again("give verdicts")
        return pass_mark(history, min_dice, risk, confidence, self._rated_names())

    def _rated_names(self) -> dict[int, str]:
        spec = self._fitted.spec
        return {index: name for index, name in enumerate(spec.class_names) if index != spec.background}

    def _has_other_weights(self, dataset: Dataset) -> bool:
        """Whether the dataset's network is known to differ from the one that the promises rest on."""
        ours, theirs = (
            each and each["weights"] for each in (self.network, dataset.network and dataset.network._stored_settings)
        )
        return bool(ours and theirs and ours != theirs)

    def calibrate(
        self,
        outputs: Outputs | Inputs | LabelledBatches,
        labels: PerFrame | None = None,
        images: PerFrame | None = None,
        groups: Groups | None = None,
        *,
        heatmaps: Heatmaps | None = None,
        ensemble: Sequence[Outputs] = (),
        passes: Passes | None = None,
        ignore: int | Sequence[int] | None = None,
        classes: Classes | None = None,
    ) -> QualityEstimator:
        """Rest thresholds, verdicts and the intervals of classes and folders on fresh labelled frames.

        The estimates stay as they are. Frames that `fit` has seen, and near copies of them, are left out. If the
        others are unlike the fitting frames, drift is measured from them from now on.

        Parameters
        ----------
        outputs, labels, images, groups, heatmaps, ensemble, passes : as for `fit`
            The fresh frames.
        ignore, classes : optional
            Where their labels differ from those of `fit`; see `Conventions`.

        Returns
        -------
        QualityEstimator
            This one. Save it again to keep the change.

        Raises
        ------
        InputError
            If `fit` has seen all the frames.

        Examples
        --------
        >>> segtrust.load("model.segtrust").calibrate("new/outputs", "new-labels").save("calibrated.segtrust")
        """
        inputs = gather_inputs(
            *unbatched(outputs, labels, images),
            groups=groups,
            heatmaps=heatmaps,
            ensemble=ensemble,
            passes=passes,
            conventions=Conventions(ignore, classes=classes),
        )
        dataset = self._open(inputs._require_labels("Calibrating"))
        if (served := self._serving(inputs)) is not self:
            check_promise([source for source in self.opinions if source not in served.opinions])
        advised = dataset.with_side_input(BACKBONE, lambda _: advisor) if (advisor := self.advisor) else dataset
        self._stages = [calibrated(stage, advised if stage.extractor.opinions else dataset) for stage in self._stages]
        self.network = dataset.network._stored_settings if dataset.network else self.network
        return self

    def save(self, path: Location) -> None:
        """Write the fitted estimator to one file, whole or not at all.

        Parameters
        ----------
        path : path or URL
            The file, which `segtrust.load` reads.

        Examples
        --------
        >>> segtrust.load("model.segtrust").save("copy.segtrust")
        """
        write_model(path, self._state(), "estimator")

    def summary(self) -> str:
        """Describe how frames are read, and how well the estimator did on frames that it had not seen.

        Returns
        -------
        str
            What `fit` prints. `validation` has the same figures as numbers.

        Examples
        --------
        >>> "AUROC" in segtrust.load("model.segtrust").summary()
        True
        """
        return f"{self._fitted.spec.describe()}\n\n{summarise(self.validation)}\n{summarise_stages(self._stages)}"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments, from which `sklearn.clone` makes an unfitted copy.

        Parameters
        ----------
        deep : bool, default True
            If `model` is a scikit-learn estimator, also give its parameters, as `model__NAME`.

        Returns
        -------
        dict
            The arguments by name.

        Examples
        --------
        >>> segtrust.QualityEstimator("linear", seed=3).get_params()
        {'model': 'linear', 'seed': 3}
        """
        inner = self.model.get_params() if deep and hasattr(self.model, "get_params") else {}
        return {"model": self.model, "seed": self.seed} | {f"model__{name}": value for name, value in inner.items()}

    @property
    def is_fitted(self) -> bool:
        """Whether it has been fitted or loaded."""
        return bool(self._stages)

    @property
    def _fitted(self) -> Fitted:
        """What was learned with all of its opinions."""
        if not self._stages:
            raise InputError("This estimator is not fitted. Call fit, or read a fitted one with segtrust.load.")
        return self._stages[-1]

    @property
    def conventions(self) -> InputSpec:
        """How frames are read: the user's options, and what `fit` decided. Print it to see both."""
        return self._fitted.spec

    @property
    def validation(self) -> dict[str, Any]:
        """Scores out of fold, or None where undefined: `auroc`, `r2`, and the frames' `spearman` and `aurc`.

        A lower `aurc` is better, and a higher value of the others. With the prefix `probability_`, `soft_` or
        `entropy_`, they are those of a baseline. `intervals` has 95% intervals.
        """
        return self._fitted.heads.validation

    @property
    def fingerprint(self) -> str:
        """Equal for estimators that give equal results."""
        try:
            return state_checksum(self._state())
        except InputError:  # A plug-in that cannot be stored equals no other.
            return np.random.default_rng().bytes(32).hex()

    def _state(self) -> dict[str, Any]:
        stages = [stage.state() for stage in (*self._stages[:-1], self._fitted)]
        shared = {"seed": self.seed, "network": self.network, "video_groups": self._video_groups}
        return shared | {"stages": stages, "advisor": self.advisor and self.advisor.state()}

    def _in_fitted_order(self, heatmaps: Mapping[str, Any], origin: str) -> dict[str, Any]:
        if set(heatmaps) != set(self._fitted.heatmaps):
            wanted, found = (", ".join(names) or "none" for names in (self._fitted.heatmaps, heatmaps))
            option = "--ensemble" if set(HEATMAPS) <= set(heatmaps) ^ set(self._fitted.heatmaps) else "--heatmap"
            raise InputError(
                f"The heatmaps of {origin} are {found}, but the model's are {wanted}. Use {option} as in fit."
            )
        return {name: heatmaps[name] for name in self._fitted.heatmaps}

    def __repr__(self) -> str:
        state = f"fitted on {self.conventions.n_classes} classes" if self.is_fitted else "not fitted"
        opinions = f" with {' and '.join(self.opinions)}" if self.is_fitted and self.opinions else ""
        return f"QualityEstimator(model={self.model!r}, seed={self.seed}, {state}{opinions})"


def load(path: Location, backbone: Location | None = None) -> QualityEstimator:
    """Read a file that `save` or `segtrust fit` wrote. A file from a stranger can run no code.

    Parameters
    ----------
    path : path or URL
        The model file.
    backbone : str or path, optional
        Another place for the weights of the model's backbone, or "none" to rate without it.

    Returns
    -------
    QualityEstimator
        The fitted estimator.

    Examples
    --------
    >>> segtrust.load("model.segtrust").is_fitted
    True
    """

    def restore(state: Mapping[str, Any]) -> QualityEstimator:
        estimator = QualityEstimator(state["stages"][0]["ensemble"]["spec"], state["seed"])
        estimator._stages = restore_stages(state["stages"], has_backbone=state["advisor"] is not None)
        estimator.network, groups = state["network"], state["video_groups"]
        estimator._video_groups = None if groups is None else str(groups)
        if state["advisor"] is not None:
            estimator.advisor = Advisor.restore(state["advisor"], estimator._fitted.spec.n_classes)
        if estimator.network is not None:
            Settings.restore(estimator.network)
        return estimator

    estimator = read_model(path, "estimator", restore)
    if backbone == NONE:
        return estimator.without(BACKBONE)
    if backbone is not None:
        if estimator.advisor is None:
            raise InputError(f"{path} was fitted without a backbone. Leave out --backbone, or fit again with it.")
        estimator.advisor = replace(estimator.advisor, backbone=Backbone(backbone, estimator.advisor.backbone.weights))
    return estimator
