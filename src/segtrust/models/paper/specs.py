"""The text that names a graph network: a row of the paper's table 1, or a stack such as `L242-S@0.002`."""

import re
from dataclasses import dataclass, replace

from segtrust._runtime.errors import InputError
from segtrust.models.paper.two_tasks import TASKS, Task

KINDS = {"L": "linear", "S": "GraphSAGE, mean", "M": "GraphSAGE, max", "G": "graph attention"}
EPOCHS = 200
# The paper's winning architectures. _C is the classifier, for p_false, and _R the regressor, for the IoU.
TABLE_1 = {
    "LLLL_C": "L77-L57-L144-L@0.021",
    "GSGL_C": "G91-S93-G154-L@0.015",
    "LLSG_C": "L293-L39-S179-G@0.007",
    "LS_C": "L242-S@0.002",
    "LSS_C": "L373-S269-S@0.009",
    "SSS_C": "S371-S283-S@0.002",
    "LLSS_C": "L304-L57-S161-S@0.013",
    "LLSL_C": "L117-L22-S154-L@0.015",
    "LL_R": "L317-L@0.001",
    "LS_R": "L314-S@0.001",
    "LLS_R": "L145-L103-S@0.006",
    "LSS_R": "L142-S137-S@0.009",
    "LLSL_R": "L337-L292-S99-L@0.003",
}
NAMES = tuple(dict.fromkeys(row[:-2] for row in TABLE_1))

_LAYER = re.compile(r"([LSMG])([1-9]\d{0,3})?(?:x([1-9]\d?))?")
_RATE = re.compile(r"(\d+\.?\d*|\.\d+)(e-\d+)?")


@dataclass(frozen=True)
class Layer:
    """One of the KINDS, with its number of outputs."""

    kind: str
    width: int
    heads: int = 1


@dataclass(frozen=True)
class Architecture:
    """One network and its training. The last layer has width 1."""

    layers: tuple[Layer, ...]
    rate: float
    edges: bool = True
    epochs: int = EPOCHS

    def __str__(self) -> str:
        widths = [*(str(layer.width) for layer in self.layers[:-1]), ""]
        stack = "-".join(
            layer.kind + width + (f"x{layer.heads}" if layer.heads > 1 else "")
            for layer, width in zip(self.layers, widths, strict=True)
        )
        options = ("" if self.edges else ":no-edges") + ("" if self.epochs == EPOCHS else f":epochs={self.epochs}")
        return f"{stack}@{self.rate:g}{options}"


def parse(spec: str) -> dict[Task, Architecture]:
    """Each task's architecture. The grammar is `NETWORK[/NETWORK][:no-edges][:epochs=N]`."""
    networks, *options = spec.split(":")
    edges, epochs = True, EPOCHS
    for option in options:
        if option == "no-edges":
            edges = False
        elif re.fullmatch(r"epochs=[1-9]\d{0,5}", option):
            epochs = int(option.removeprefix("epochs="))
        else:
            raise InputError(f"The model {spec!r} has the unknown option {option!r}. Options: no-edges, epochs=N.")
    first, slash, second = networks.partition("/")
    texts = (first, second if slash else first)
    return {
        task: replace(_network(text, task), edges=edges, epochs=epochs) for task, text in zip(TASKS, texts, strict=True)
    }


def _network(text: str, task: Task) -> Architecture:
    """A name's row of table 1 for this task, or else its row for the other; or a stack that is spelt out."""
    name, at, rate = text.partition("@")
    name = name.replace("GSSL", "GSGL")  # Table 1 misprints this name.
    rows = [name + suffix for suffix in (("", "_C", "_R") if task == "p_false" else ("", "_R", "_C"))]
    stack, _, table_rate = next((TABLE_1[row] for row in rows if row in TABLE_1), name).partition("@")
    matches = [match for part in stack.split("-") if (match := _LAYER.fullmatch(part))]
    if len(matches) != stack.count("-") + 1:
        raise InputError(
            f"Unknown model {text!r}. Choose default, linear, boosting, {', '.join(NAMES)}, "
            "a row of the paper's table 1 such as LS_C, or a stack such as L64-G32x4-S@0.005."
        )
    layers = tuple(Layer(match[1], int(match[2] or 1), int(match[3] or 1)) for match in matches)
    if layers[-1].width != 1 or not all(match[2] for match in matches[:-1]):
        raise InputError(f"In the model {text!r}, every layer but the last needs a width, as in L64-S32-S@0.005.")
    if any(layer.heads > 1 and layer.kind != "G" for layer in layers):
        raise InputError(f"In the model {text!r}, only G layers can have heads.")
    rate = rate if at else table_rate
    if not _RATE.fullmatch(rate) or not 0 < float(rate) <= 10:
        raise InputError(f"The model {text!r} needs a learning rate above 0 and up to 10, as in {name}@0.005.")
    return Architecture(layers, float(rate))
