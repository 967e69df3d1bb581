"""The layout that every screen shares."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

OUTCOME_STYLES = {"passed": "green", "failed": "red", "errored": "yellow", "incomplete": "yellow"}


def grid(*justify: str) -> Table:
    """Columns with no rules. Cells must be `Text`, so that nothing in them is read as markup."""
    table = Table.grid(padding=(0, 2))
    for side in justify:
        table.add_column(
            justify="right" if side == "right" else "left", no_wrap=side != "wrap", overflow="fold"
        )
    return table


def indented(renderable: RenderableType, by: int = 2) -> Padding:
    return Padding(renderable, (0, 0, 0, by), expand=False)


def in_sections(*sections: Iterable[RenderableType]) -> Group:
    """Each that has any lines, after an empty one."""
    blocks = [Group(*lines) for section in sections if (lines := list(section))]
    return Group(*(part for block in blocks for part in (Text(), block)))
