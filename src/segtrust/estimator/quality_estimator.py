"""QualityEstimator: learn from a few labelled frames, then rate frames that have no labels."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from segtrust._runtime.errors import InputError
from segtrust.data.conventions import Conventions
from segtrust.data.dataset import Dataset
from segtrust.data.frame import Frame
from segtrust.data.reading import as_frame
from segtrust.data.spec import InputSpec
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
    """Tells which pixels, segments and frames of one network's predictions to trust.

    model: "default", "linear", "boosting", a name or spec of the graph paper's networks such as "LS", or a
        scikit-learn estimator.
    seed: the same seed and data give the same model.
    """

    def __init__(self, model: Any = "default", seed: int = 0) -> None:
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
        outputs: Any,
        labels: Any = None,
        images: Any = None,
        ignore: int | Sequence[int] | None = None,
        groups: Any = None,
        *,
        backbone: Any = None,
        flips: bool = False,
        video: bool = False,
        patches: int | None = None,
        bank_images: Any = None,
        bank_labels: Any = None,
        heatmaps: Mapping[str, Any] | None = None,
        ensemble: Sequence[Any] = (),
        passes: Passes | None = None,
        qipf: Any = None,
        bank: Any = None,
        classes: Any = None,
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
    ) -> "QualityEstimator":
        """Learn from labelled frames that the network was not trained on, and print the score in validation.

        outputs, labels, images: folders, or sequences of arrays, tensors or paths. `outputs` may be the network,
            or an `Inputs` that holds them all.
        ignore: the label values that mean "unlabelled". By default 255, wherever it cannot be a class.
        groups: a video or patient for each frame, or a pattern that finds it in the frame's name.
        backbone: "dinov2", another Hugging Face name, or a folder: a frozen image model that gives second opinions.
        flips, video: further second opinions; see `Inputs`.
        patches: how many the backbone sees at once; 1024 by default. Fewer are faster.
        bank_images, bank_labels: the network's own training set, from which the backbone's read-out also learns.
        heatmaps: further pixel scores by name, each a folder or a sequence. `assess` then needs them too.
        ensemble, passes: further members' outputs, or dropout passes, whose disagreement becomes such heatmaps.
        qipf, bank: a fitted QIPF, or the network's training outputs to fit one on. Its modes become features.
        classes, background, layout, kind, size, threshold, scale, mapping, image_mean, image_std: see `Conventions`.
            They are stored with the model.
        device: where to train. By default, where the scores are.
        scheduler: the address of a Dask cluster that reads the frames.
        """
        options = Conventions(
            ignore, layout, kind, classes, background, size, threshold, scale, mapping, image_mean, image_std
        )
        inputs = gather_inputs(
            outputs,
            labels,
            images,
            groups=groups,
            heatmaps=heatmaps,
            ensemble=ensemble,
            passes=passes,
            flips=flips or None,
            video=video or None,
            conventions=options,
        )
        dataset = inputs.require_labels("Fitting").open()
        advice = Advice.checked(dataset, backbone, patches, bank_images, bank_labels)
        self.learn(dataset, as_qipf(qipf, bank, dataset.spec, self.seed), device, scheduler, advice)
        self._video_groups = inputs.groups if inputs.video and isinstance(inputs.groups, str) else None
        if not quiet:
            print(self.summary())
        return self

    def learn(
        self,
        dataset: Dataset,
        qipf: QIPF | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        advice: Advice | None = None,
    ) -> "QualityEstimator":
        """`fit` for an open dataset."""
        self._stages, self.advisor = fit_stages(dataset, self.model, self.seed, advice, qipf, device, scheduler)
        self.network = dataset.network.settings if dataset.network else None
        return self

    def assess(
        self,
        scores: Any,
        image: Any = None,
        pixels: bool = False,
        *,
        valid: Any = None,
        heatmaps: Mapping[str, Any] | None = None,
        layout: str | None = None,
        kind: str | None = None,
        size: Sequence[int] | None = None,
        scale: float | None = None,
        mapping: str | None = None,
        image_mean: float | Sequence[float] | None = None,
        image_std: float | Sequence[float] | None = None,
    ) -> Assessment:
        """Rate one frame, given as an array, a tensor or a path. With `pixels`, also each of its pixels.

        scores: or the network, which is then run on `image`, for a model fitted with `flips` also flipped.
        image: with it, a model that has a backbone uses that.
        valid: False for pixels without data.
        layout, kind, size, scale, mapping, image_mean, image_std: where this frame differs from those of `fit`.
        """
        spec = self.fitted.spec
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
            return self.assess_frame(self.open(inputs)[0].load(), pixels)
        return self.assess_frame(as_frame(scores, None, image, valid, heatmaps, spec), pixels)

    def assess_frame(self, frame: Frame, pixels: bool = False) -> Assessment:
        """`assess` for a checked frame. If it has labels, the result also holds the truth."""
        frame = replace(frame, heatmaps=self._in_fitted_order(frame.heatmaps, frame.origin))
        if len(self._stages) == 1:
            return assess(self.fitted, frame, pixels)
        frame = self.advisor.attach(frame) if self.advisor else frame
        stage = richest(self._stages, frame.opinions)
        return assess(stage, frame, pixels, tuple(each for each in self.opinions if each not in sources_of(stage)))

    def video(self) -> "VideoAssessor":
        """Something that rates one video frame by frame, with the frame before as an opinion, and tracks segments.

        Returns
        -------
        VideoAssessor
            Its `assess` takes scores, an image and `pixels`. Its segments have a `track` and its `age` in frames.
        """
        return VideoAssessor(self.assess_frame, self.fitted.spec)

    @property
    def opinions(self) -> list[str]:
        """The sources of second opinions that it was fitted with: "backbone", "flips", "ensemble" and "video"."""
        return sources_of(self.fitted)

    def without(self, *sources: str) -> "QualityEstimator":
        """This estimator without some of its `opinions`, with the thresholds and pass marks that hold then.

        Parameters
        ----------
        *sources : str
            By default all. Without the backbone, no other source is used either.

        Returns
        -------
        QualityEstimator
        """
        if unknown := set(sources) - set(OPINIONS):
            raise InputError(f"There is no source {unknown.pop()!r}. Choose from {', '.join(OPINIONS)}.")
        dropped, other = set(sources or self.opinions), copy(self)
        other._stages = [stage for stage in self._stages if dropped.isdisjoint(sources_of(stage))]
        other.advisor = self.advisor if BACKBONE in other.opinions else None
        return other

    def serving(self, inputs: Inputs) -> "QualityEstimator":
        """This estimator without the opinions that these inputs cannot give, or that they turn off."""
        is_given = {
            BACKBONE: inputs.images is not None,
            FLIPS: inputs.flips is not False and network_format(inputs.outputs) is not None,
            ENSEMBLE: bool(inputs.ensemble or inputs.passes),
            VIDEO: inputs.video is not False,
        }
        lacking = [source for source in self.opinions if not is_given[source]]
        return self.without(*lacking) if lacking else self

    def open(self, inputs: Inputs) -> Dataset:
        """Frames, read as `fit` read its own unless their conventions say otherwise."""
        heatmaps, computed = inputs.heatmaps or {}, dict.fromkeys(HEATMAPS if inputs.ensemble or inputs.passes else ())
        names = self._in_fitted_order({**heatmaps, **computed}, "the new frames")
        if inputs.flips and FLIPS not in self.opinions:
            raise InputError("The model was fitted without --flips. Leave it out, or fit again with it.")
        served = self.serving(inputs)
        video = inputs.video or inputs.video is None and (VIDEO in self.opinions or self._video_groups is not None)
        if served.advisor:
            served.advisor.backbone.check()
        return replace(
            inputs,
            heatmaps={name: heatmaps[name] for name in names if name in heatmaps},
            flips=inputs.flips or FLIPS in served.opinions,
            video=video,
            groups=self._video_groups if video and inputs.groups is None else inputs.groups,
        ).open(self.fitted.spec, self.network)

    def reading(self, dataset: Dataset) -> "QualityEstimator":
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
        """
        calibration = self.fitted.heads.calibration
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

        Raises
        ------
        InputError
            If the labelled frames support the promise neither for structures nor for cases. It says how many more
            would. If they support only one, that is logged, and all of the other go to review.
        """
        if (history := self.fitted.heads.history) is None:
            raise fit_again("give verdicts")
        return pass_mark(history, min_dice, risk, confidence, self._rated_names())

    def _rated_names(self) -> dict[int, str]:
        spec = self.fitted.spec
        return {index: name for index, name in enumerate(spec.class_names) if index != spec.background}

    def has_other_weights(self, dataset: Dataset) -> bool:
        """Whether the dataset's network is known to differ from the one that the promises rest on."""
        ours, theirs = (
            each and each["weights"] for each in (self.network, dataset.network and dataset.network.settings)
        )
        return bool(ours and theirs and ours != theirs)

    def calibrate(
        self,
        outputs: Any,
        labels: Any = None,
        images: Any = None,
        groups: Any = None,
        *,
        heatmaps: Mapping[str, Any] | None = None,
        ensemble: Sequence[Any] = (),
        passes: Passes | None = None,
        ignore: int | Sequence[int] | None = None,
        classes: Any = None,
    ) -> "QualityEstimator":
        """Rest thresholds, verdicts and the intervals of classes and folders on fresh labelled frames.

        The estimates stay as they are. Frames that `fit` has seen, and near copies of them, are left out. If the
        others are unlike the fitting frames, drift is measured from them from now on.

        The parameters are those of `fit`.

        Returns
        -------
        QualityEstimator
            This one. Save it again to keep the change.

        Raises
        ------
        InputError
            If `fit` has seen all the frames.
        """
        inputs = gather_inputs(
            outputs,
            labels,
            images,
            groups=groups,
            heatmaps=heatmaps,
            ensemble=ensemble,
            passes=passes,
            conventions=Conventions(ignore, classes=classes),
        )
        dataset = self.open(inputs.require_labels("Calibrating"))
        if (served := self.serving(inputs)) is not self:
            check_promise([source for source in self.opinions if source not in served.opinions])
        advised = dataset.with_side_input(BACKBONE, lambda _: advisor) if (advisor := self.advisor) else dataset
        self._stages = [calibrated(stage, advised if stage.extractor.opinions else dataset) for stage in self._stages]
        self.network = dataset.network.settings if dataset.network else self.network
        return self

    def save(self, path: Location) -> None:
        """Write one file, whole or not at all. `segtrust.load` reads it."""
        write_model(path, self._state(), "estimator")

    def summary(self) -> str:
        """How frames are read, and how well the estimator did on frames that it had not seen."""
        return f"{self.fitted.spec.describe()}\n\n{summarise(self.validation)}\n{summarise_stages(self._stages)}"

    @property
    def is_fitted(self) -> bool:
        return bool(self._stages)

    @property
    def fitted(self) -> Fitted:
        """What was learned with all of its opinions."""
        if not self._stages:
            raise InputError("This estimator is not fitted. Call fit, or read a fitted one with segtrust.load.")
        return self._stages[-1]

    @property
    def conventions(self) -> InputSpec:
        """How frames are read: the user's options, and what `fit` decided. Print it to see both."""
        return self.fitted.spec

    @property
    def validation(self) -> dict[str, Any]:
        """Scores out of fold, or None where undefined: `auroc`, `r2`, and the frames' `spearman` and `aurc`.

        With the prefix `probability_`, `soft_` or `entropy_`, those of a baseline. `intervals` has 95% intervals.
        """
        return self.fitted.heads.validation

    @property
    def fingerprint(self) -> str:
        """Equal for estimators that give equal results."""
        try:
            return state_checksum(self._state())
        except InputError:  # A plug-in that cannot be stored equals no other.
            return np.random.default_rng().bytes(32).hex()

    def _state(self) -> dict[str, Any]:
        stages = [stage.state() for stage in (*self._stages[:-1], self.fitted)]
        shared = {"seed": self.seed, "network": self.network, "video_groups": self._video_groups}
        return shared | {"stages": stages, "advisor": self.advisor and self.advisor.state()}

    def _in_fitted_order(self, heatmaps: Mapping[str, Any], origin: str) -> dict[str, Any]:
        if set(heatmaps) != set(self.fitted.heatmaps):
            wanted, found = (", ".join(names) or "none" for names in (self.fitted.heatmaps, heatmaps))
            option = "--ensemble" if set(HEATMAPS) <= set(heatmaps) ^ set(self.fitted.heatmaps) else "--heatmap"
            raise InputError(
                f"The heatmaps of {origin} are {found}, but the model's are {wanted}. Use {option} as in fit."
            )
        return {name: heatmaps[name] for name in self.fitted.heatmaps}

    def __repr__(self) -> str:
        return f"QualityEstimator(model={self.model!r}, seed={self.seed})"


def load(path: Location, backbone: Any = None) -> QualityEstimator:
    """Read a file that `save` or `segtrust fit` wrote. A file from a stranger can run no code.

    Parameters
    ----------
    path : path or URL
    backbone : str or path, optional
        Another place for the weights of the model's backbone, or "none" to rate without it.

    Returns
    -------
    QualityEstimator
    """

    def restore(state: Mapping[str, Any]) -> QualityEstimator:
        estimator = QualityEstimator(state["stages"][0]["ensemble"]["spec"], state["seed"])
        estimator._stages = restore_stages(state["stages"], has_backbone=state["advisor"] is not None)
        estimator.network, groups = state["network"], state["video_groups"]
        estimator._video_groups = None if groups is None else str(groups)
        if state["advisor"] is not None:
            estimator.advisor = Advisor.restore(state["advisor"], estimator.fitted.spec.n_classes)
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
