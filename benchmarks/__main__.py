"""Print the speed table: python -m benchmarks [AREA ...] [--workloads DIR]."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.timing import HEADER

AREAS = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef rows(" in path.read_text("utf-8")
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("areas", nargs="*", metavar="AREA", help=f"{', '.join(AREAS)} (default: all)")
parser.add_argument("--workloads", type=Path, help="the folder of real workloads (default: made-up data only)")
arguments = parser.parse_args()
print(HEADER)
for area in arguments.areas or AREAS:
    for row in import_module(f"benchmarks.{area}").rows(arguments.workloads):
        print(row, flush=True)
