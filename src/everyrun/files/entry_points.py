"""Loads plug-ins from the entry points of installed packages, each when it is asked for."""

from functools import cache
from typing import TYPE_CHECKING, TypeVar

from everyrun.records import EveryrunError, InputError, describe, did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


T = TypeVar("T")


class PluginError(EveryrunError):
    """A plug-in cannot be loaded, or failed. The message names it."""


def plugin_names(group: str) -> list[str]:
    """The names in an entry point group, in alphabetical order."""
    return sorted({entry.name for entry in _entry_points(group)})


def load_plugin(group: str, name: str, kind: type[T]) -> T:
    """The object that is registered under this name, which must be an instance of `kind`.

    Raises InputError if there is none, and PluginError if it is broken or registered twice.
    """
    entries = {entry.value: entry for entry in _entry_points(group) if entry.name == name}
    if not entries:
        raise InputError(
            f'no plug-in is named "{name}".{did_you_mean(name, plugin_names(group))}', group
        )
    sources = " and ".join(sorted(map(_source, entries.values())))
    label = f'The {group} plug-in "{name}", from {sources},'
    if len(entries) > 1:
        raise PluginError(f"{label} is registered twice. Uninstall one of the packages.")
    try:
        plugin = entries.popitem()[1].load()
    except Exception as error:
        problem = f"cannot be loaded: {describe(error)}"
        raise PluginError(f"{label} {problem}. Fix or uninstall its package.") from error
    if not isinstance(plugin, kind):
        raise PluginError(f"{label} is not a {kind.__name__}. Fix or uninstall its package.")
    return plugin


@cache
def _entry_points(group: str) -> "list[EntryPoint]":
    from importlib.metadata import entry_points

    return list(entry_points(group=group))


def _source(entry: "EntryPoint") -> str:
    return f"{entry.dist.name} ({entry.value})" if entry.dist else entry.value
