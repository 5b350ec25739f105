import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import segtrust

PACKAGE = Path(segtrust.__file__).parent


def imports():
    """Each module's imports from the package, those inside functions too."""
    files = set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*.py"))
    modules = {
        ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file for file in files
    }
    found = {module: set() for module in modules}
    for module, file in modules.items():
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("segtrust"):
                for alias in node.names:
                    name = f"{node.module}.{alias.name}".removeprefix("segtrust.")
                    found[module].add(name if name in modules else name.rpartition(".")[0])
    return found


def test_imports_point_up_the_table_of_the_architecture_page():
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
    rank = {name: row for row, name in enumerate(re.findall(r"^\| `(\w+)", page, re.M))}
    pairs = [(module, other) for module, others in imports().items() for other in others]
    assert len(pairs) > 300
    assert [pair for pair in pairs if rank[pair[1].split(".")[0]] > rank[pair[0].split(".")[0]]] == []


def test_no_imports_run_in_a_circle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)
