"""Which pixels, segments and frames of a semantic segmentation to trust, without labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from segtrust._runtime.errors import InputError as InputError

if TYPE_CHECKING:
    from segtrust._runtime.parallel import set_threads as set_threads
    from segtrust.batch.checking import check as check
    from segtrust.batch.fiftyone import to_fiftyone as to_fiftyone
    from segtrust.batch.folder import assess_folder as assess_folder
    from segtrust.batch.marks import estimate_from_marks as estimate_from_marks
    from segtrust.batch.promise import Guarantee as Guarantee
    from segtrust.data.conventions import Conventions as Conventions
    from segtrust.decisions.focus import Focus as Focus
    from segtrust.decisions.verdicts import PassMark as PassMark
    from segtrust.estimator.accumulator import QualityAccumulator as QualityAccumulator
    from segtrust.estimator.assessment import Assessment as Assessment
    from segtrust.estimator.assessment import pool_classes as pool_classes
    from segtrust.estimator.quality_estimator import QualityEstimator as QualityEstimator
    from segtrust.estimator.quality_estimator import load as load
    from segtrust.inputs import Inputs as Inputs
    from segtrust.networks.dropout import dropout_passes as dropout_passes
    from segtrust.networks.ensemble import ensemble_passes as ensemble_passes
    from segtrust.networks.network import Network as Network
    from segtrust.opinions.disagreement import disagreement as disagreement
    from segtrust.opinions.dropout_rate import choose_dropout_rate as choose_dropout_rate
    from segtrust.pixels.baselines import DDU as DDU
    from segtrust.pixels.baselines import Softmax as Softmax
    from segtrust.pixels.baselines import TemperatureScaling as TemperatureScaling
    from segtrust.pixels.qipf.method import QIPF as QIPF
    from segtrust.segments.graph import segment_graph as segment_graph
    from segtrust.studies.auditing import audit as audit
    from segtrust.studies.comparison import compare as compare
    from segtrust.studies.evaluation import evaluate as evaluate
    from segtrust.studies.pixel_comparison import compare_pixels as compare_pixels
    from segtrust.studies.searching import search as search
    from segtrust.unlabelled.ranking import rank as rank

# Exports are lazy so that `import segtrust` loads nothing heavy.
_HOMES = {
    "Assessment": "estimator.assessment",
    "pool_classes": "estimator.assessment",
    "rank": "unlabelled.ranking",
    "check": "batch.checking",
    "assess_folder": "batch.folder",
    "Focus": "decisions.focus",
    "Guarantee": "batch.promise",
    "estimate_from_marks": "batch.marks",
    "to_fiftyone": "batch.fiftyone",
    "QualityEstimator": "estimator.quality_estimator",
    "load": "estimator.quality_estimator",
    "QualityAccumulator": "estimator.accumulator",
    "Conventions": "data.conventions",
    "Inputs": "inputs",
    "PassMark": "decisions.verdicts",
    "dropout_passes": "networks.dropout",
    "ensemble_passes": "networks.ensemble",
    "Network": "networks.network",
    "set_threads": "_runtime.parallel",
    "DDU": "pixels.baselines",
    "Softmax": "pixels.baselines",
    "TemperatureScaling": "pixels.baselines",
    "disagreement": "opinions.disagreement",
    "choose_dropout_rate": "opinions.dropout_rate",
    "QIPF": "pixels.qipf.method",
    "segment_graph": "segments.graph",
    "audit": "studies.auditing",
    "compare": "studies.comparison",
    "evaluate": "studies.evaluation",
    "compare_pixels": "studies.pixel_comparison",
    "search": "studies.searching",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segtrust' has no attribute {name!r}")
    return getattr(import_module(f"segtrust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
