"""Other people's runs and labels, which are not ours to ship. Without them, their tests skip."""

from pathlib import Path

import pytest

_BESIDE = Path(__file__).parents[3] / "shared"
DATA, LEDGER = _BESIDE / "data", _BESIDE / "examples" / "ledger"

needs_published = pytest.mark.skipif(
    not _BESIDE.is_dir(), reason="the published runs and labels are not beside this repository"
)
