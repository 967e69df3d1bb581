"""Loads plug-ins from the entry points of installed packages, each when it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Generic, TypeVar, get_args, get_origin

from everyrun.records import EveryrunError, InputError, describe, did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

T = TypeVar("T")


class PluginError(InputError):
    """A plug-in cannot be loaded, or failed. The message names it."""


@dataclass(frozen=True)
class PluginGroup(Generic[T]):
    """The plug-ins of one kind. Nothing is imported until one is loaded."""

    group: str
    """The entry point group, such as `everyrun.backends`."""
    noun: str
    """What messages call one of them."""
    kind: type[T]
    """The class that each must be an instance of, or `type[Base]` if each must be a subclass."""

    def names(self) -> list[str]:
        """In alphabetical order. There are always some, since the built-in ones register too."""
        if not (names := _entry_points().select(group=self.group).names):
            raise PluginError(f"Nothing is registered in {self.group}. Install everyrun again.")
        return sorted(names)

    def load(self, name: str, where: str | None = None) -> T:
        """The object that is registered under this name. `where` is the place that names it.

        Raises InputError if there is none, and PluginError if it is broken or registered twice.
        """
        if not (entries := self._entries(name)):
            hint = did_you_mean(name, self.names())
            raise InputError(f'no {self.noun} named "{name}" is installed.{hint}', where)
        if len(entries) > 1:
            raise self._error(name, "is registered twice")
        try:
            plugin: T = entries[0].load()
        except (Exception, SystemExit) as error:
            raise self._error(name, f"cannot be loaded: {describe(error)}") from error
        if get_origin(self.kind) is type:
            (base,) = get_args(self.kind)
            if not (isinstance(plugin, type) and issubclass(plugin, base)):
                raise self._error(name, f"is not a subclass of {base.__name__}")
        elif not isinstance(plugin, self.kind):
            raise self._error(name, f"is not a {self.kind.__name__}")
        return plugin

    @contextmanager
    def calling(self, name: str) -> Iterator[None]:
        """Around a call to a plug-in. An exception that is not ours becomes a PluginError.

        That of a built-in one is left as it is: it is our own bug, and its traceback is wanted.
        """
        try:
            yield
        except EveryrunError:
            raise
        except (Exception, SystemExit) as error:
            if all(entry.module.startswith("everyrun.") for entry in self._entries(name)):
                raise
            raise self._error(name, f"failed: {describe(error)}") from error

    def _entries(self, name: str) -> "list[EntryPoint]":
        found = _entry_points().select(group=self.group, name=name)
        return list({entry.value: entry for entry in found}.values())

    def _error(self, name: str, problem: str) -> PluginError:
        sources = (f"{e.dist.name} ({e.value})" if e.dist else e.value for e in self._entries(name))
        return PluginError(
            f'The {self.noun} "{name}", from {" and ".join(sorted(sources))}, '
            f"{problem.rstrip('.')}. Fix or uninstall the package."
        )


@cache
def _entry_points() -> "EntryPoints":
    """Those of every group, since finding any means reading every installed package's."""
    from importlib.metadata import EntryPoints, entry_points

    found = entry_points()
    ours = (group for group in found.groups if group.startswith("everyrun."))
    return EntryPoints(entry for group in ours for entry in found.select(group=group))
