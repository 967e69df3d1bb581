"""Loads a suite, in whichever format it is."""

import os
import sys
from pathlib import Path

from everyrun.suites.loader import read_suite
from everyrun.suites.paths import find_suite, is_own_format
from everyrun.suites.secrets import remember_data
from everyrun.suites.suite import Suite


def load_suite(
    source: str | os.PathLike[str], *, python: str | None = None, isolate: bool = False
) -> Suite:
    """Read a folder, its suite.yaml, or a bundled suite by name. This runs its Python files.

    A ThinkingBox checkout is a suite too, as is a test list, test file or folder of tests in one.
    `python` is the interpreter for the suite's own commands and servers, and for what is isolated.
    With `isolate`, as with that key in the suite, tools and solutions are left for each trial's own
    process to import. Raises InputError, with the file and line, for anything wrong.
    """
    path = Path(source).expanduser()
    if os.path.exists(path) and not is_own_format(path):  # noqa: PTH110 (it never raises)
        from everyrun.datasets.thinkingbox import find_checkout, read_dataset

        if checkout := find_checkout(path.resolve()):
            suite = read_dataset(checkout, path.resolve(), python or sys.executable)
            remember_data(suite)
            return suite
    return read_suite(find_suite(source), python, isolate)
