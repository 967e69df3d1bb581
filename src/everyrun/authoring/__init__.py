"""The suite that `everyrun init` writes: a small working one, or a start on the user's schema."""

from everyrun.authoring.writer import Starter, write_starter

__all__ = ["Starter", "write_starter"]
