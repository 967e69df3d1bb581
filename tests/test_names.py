import ast
from collections import defaultdict
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "everyrun"
# It stands in for a module of ThinkingBox's, whose tests import these names from it.
FOREIGN_NAMES = SOURCE / "datasets" / "thinkingbox" / "scripts" / "common.py"


@pytest.mark.slow
def test_one_name_is_given_to_one_class():
    places = defaultdict(list)
    for file in set(SOURCE.rglob("*.py")) - {FOREIGN_NAMES}:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{file.relative_to(SOURCE)}:{node.lineno}")

    assert "Episode" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
