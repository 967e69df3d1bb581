"""Loads a suite, in whichever format it is."""

import os
import sys

from everyrun.suites.loader import read_suite
from everyrun.suites.paths import find_suite
from everyrun.suites.suite import Suite


def load_suite(source: str | os.PathLike[str], *, python: str | None = None) -> Suite:
    """Read a folder, its suite.yaml, or a bundled suite by name. This runs its Python files.

    `python` is the interpreter for the suite's own commands and servers. Raises InputError, with
    the file and line, for anything wrong.
    """
    return read_suite(find_suite(source), python or sys.executable)
