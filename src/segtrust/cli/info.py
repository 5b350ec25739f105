"""segtrust info"""

from segtrust.cli import options
from segtrust.cli.printing import print_json


def info(model: options.ModelFile, as_json: options.Json = False) -> None:
    """Tell what a model was fitted on, and how well it did.

    It also says how input is read.
    """
    from segtrust.estimator.info import describe_model, facts_of
    from segtrust.estimator.quality_estimator import load

    estimator = load(model)
    if as_json:
        print_json(facts_of(estimator))
    else:
        print(describe_model(estimator))
