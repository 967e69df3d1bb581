"""Records the code, files and data that a run depends on, and finds what has changed since.

All the trials of a run must measure the same thing, also after `resume` or `regrade`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from everyrun.engine.participants import Participants
from everyrun.files import changed_files, changed_inputs, find_inputs, is_setting
from everyrun.records import VERSION, InputError, Run, first_few
from everyrun.suites import Suite

_WRITTEN_BY_PEOPLE = re.compile(
    r"(?i)^\$|prompt|polic|instruct|system|config|setting|\.(env|md|py|[cm]?[jt]s|sh|j2|jinja2?|ya?ml|toml)$"
)


def inputs_of(
    suites: Sequence[Suite], participants: Participants, agent: str | None, folder: Path
) -> dict[str, str]:
    """`Run.inputs`: what the suites' and the agent's code names, beyond their own fingerprints."""
    parts = [(suite.folder, suite.fingerprint) for suite in suites if suite.folder]
    parts += [(folder, participants.agent_code)] if participants.agent_code else []
    code = [(root / name).resolve() for root, part in parts for name in part.files]
    folders = [folder, *(root for root, _ in parts)]
    folders += [path.parent for path in code if not path.is_relative_to(folder.resolve())]
    command = agent.removeprefix("cmd:") if agent and agent.startswith("cmd:") else ""
    inputs = find_inputs(code, command, list(dict.fromkeys(folders))) if parts else {}
    known = set(code)
    return {name: each for name, each in inputs.items() if (folder / name).resolve() not in known}


def forget_outputs(run: Run, *, first: bool) -> bool:
    """Drop from `run.inputs` the files that change as it plays: logs and caches. True if any did.

    After the `first` trial, one that people write, such as a prompt, is taken to have been edited.
    """
    watched = {n: h for n, h in run.inputs.items() if first or not _WRITTEN_BY_PEOPLE.search(n)}
    outputs = changed_inputs(watched, Path(run.directory or ""))
    for name in outputs:
        del run.inputs[name]
    return bool(outputs)


def verify_unchanged(
    run: Run, suites: Sequence[Suite], participants: Participants, force: bool
) -> None:
    """Refuse to resume a run if what it measures has changed. With `force`, note it on the run.

    An address, everyrun's version or a variable that is no known setting is only noted:
    changing one is how an outage is often mended.
    """
    inputs = changed_inputs(run.inputs, Path(run.directory or ""))
    others = [name for name in inputs if name.startswith("$") and not is_setting(name)]
    changes = [*_changed_code(run, suites, participants)]
    changes += [f"{name} changed" for name in inputs if name not in others]
    if not changes:
        members = {(each.suite, each.task): each.digest for each in run.plan if each.family}
        changes = [f"the row of {name} changed" for name in changed_members(members, suites)]
    listed = first_few(changes, 10, separator="; ")
    if changes and not force:
        raise InputError(
            f"since run {run.id} began, {listed}. New trials would not measure the same thing as "
            "its others. Start a new run, or add --force to go on."
        )
    if changes:
        run.plan = [replace(planned, checks=()) for planned in run.plan]
        run.warnings.append(f"Its trials are of two versions. Before it was resumed, {listed}.")
    for role, model in participants.describe().items():
        if run.models.get(role, model).get("base_url") != model["base_url"]:
            others.append(f"the address of the {role}'s model")
    if run.version != VERSION:
        others.append(f"everyrun's version, {run.version},")
    if others:
        noted = f"Before it was resumed, {', '.join(others)} changed."
        run.warnings.append(f"Its trials may be of two versions. {noted}")


def changed_members(
    digests: Mapping[tuple[str, str], str | None], suites: Sequence[Suite]
) -> list[str]:
    """Those that `for_each` now gives otherwise, as when the setup makes random values."""
    now = {(s.name, task.id): s.digest(task) for s in suites for task in s.tasks if task.family}
    return [task for (suite, task), then in digests.items() if now.get((suite, task)) != then]


def _changed_code(run: Run, suites: Sequence[Suite], participants: Participants) -> Iterator[str]:
    before = [*run.suites, run.agent_code]
    after = [*(suite.fingerprint for suite in suites), participants.agent_code]
    for old, new in zip(before, after, strict=True):
        if old and new and old.hash != new.hash:
            yield f"in {old.name}, {', '.join(changed_files(old, new))}"


def verify_same_copies(run: Run, suites: Sequence[Suite], force: bool) -> list[str]:
    """Refuse started suites whose `copy_of` found other data. With `force`, returns a warning."""
    changed = [
        name for name, now in copied_hashes(suites).items() if run.copied.get(name, now) != now
    ]
    cause = f"The database that {', '.join(changed)} copies has changed since run {run.id} began."
    if changed and not force:
        raise InputError(f"{cause} Its trials began from other data. Run again, or add --force.")
    return [cause] if changed else []


def copied_hashes(suites: Sequence[Suite]) -> dict[str, str]:
    """`Run.copied`, for suites that are started."""
    return {suite.name: found for suite in suites if (found := suite.environment.backend.copied)}


def own_suites(run: Run) -> tuple[str, ...]:
    """The run's suites, unless this folder is a copy of the one that it was played in.

    A run names its suites by absolute path, so in a copy it would use the original's files.
    """
    played_in = Path(run.directory or "")
    for source in map(Path, run.options.suites):
        if source.is_absolute() and source.is_relative_to(played_in):
            here = source.relative_to(played_in)
            is_a_suite = here.is_file() or any(here.glob("suite.y*ml"))
            if is_a_suite and here.resolve() != source.resolve():
                raise InputError(
                    f"run {run.id} played {source}, and this folder has its own {here}. "
                    "Name the one that you mean with --suite."
                )
    return run.options.suites


def refuse_measurement(run: Run) -> None:
    """Refuse a run of `watch` or `judges`, whose suite was never in a file."""
    if run.origin in ("watch", "judges"):
        raise InputError(f"run {run.id} was made by `everyrun {run.origin}`. Run that again.")
