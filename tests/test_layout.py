import ast
import re
from pathlib import Path

import segtrust

PACKAGE = Path(segtrust.__file__).parent


def test_imports_point_up_the_table_of_the_architecture_page():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.M)
    rank = {name: row for row, cell in enumerate(rows) for name in re.findall(r"`(\w+)", cell)}
    downward = []
    for file in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*.py")):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("segtrust"):
                imported = f"{node.module}.{node.names[0].name}".split(".")[1]
                downward += [(file.name, imported)] * (rank[imported] > rank[own])
    assert len(rank) > 20 and downward == []
