"""The command line. Each command is one file that parses arguments, calls one function and prints.

Commands import the rest of everyrun inside their functions, so that `--help` is instant.
"""

from everyrun.cli.app import app, main

__all__ = ["app", "main"]
