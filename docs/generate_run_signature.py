"""Writes the keywords of `everyrun.run` from everyrun/options.py. Run it with `make docs`.

They are spelled out in the source so that editors and type checkers can read them.
"""

import json
import re
from pathlib import Path

from everyrun.options import OPTIONS, Option

SOURCE = Path(__file__).parent.parent / "src/everyrun/engine/api.py"

TYPES = {
    "agent": "str | AgentFunction | None",
    "python": "str | Path | None",
    "extra_body": "Mapping[str, Any] | None",
    "env": "Mapping[str, str] | None",
    "interval": "IntervalMethod",
}
"""Where the keyword's type is not written as the field's is."""


def parameter(option: Option) -> str:
    kind = option.kind.__name__ if isinstance(option.kind, type) else str(option.kind)
    kind = "str | Sequence[str]" if option.is_repeatable else TYPES.get(option.keyword, kind)
    default = None if option.default == {} else option.default
    written = json.dumps(default) if isinstance(default, str) else repr(default)
    return f"    {option.keyword}: {kind} = {written},\n"


def source() -> str:
    keywords = "".join(map(parameter, OPTIONS.values()))
    return re.sub(r"(?s)(?<=down to `store`\.\n).*?(?=    store:)", keywords, SOURCE.read_text())


if __name__ == "__main__":
    SOURCE.write_text(source())
