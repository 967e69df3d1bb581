"""The commands that measure models: `watch` and `judges`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from everyrun.cli import flags

if TYPE_CHECKING:
    from everyrun.stats import HistoryEntry
    from everyrun.watch import WatchConfig

_CONFIG = Path("watch.yaml")


@flags.run_options(
    "temperature", "reasoning_effort", "max_tokens", "jobs", max_tokens="For each reply."
)
def judges(
    pairs: Annotated[
        str,
        Argument(
            metavar="PAIRS",
            help="Labelled pairs: .csv, .jsonl or .yaml, LLMBar's or PandaLM's, or `builtin`.",
        ),
    ],
    models: Annotated[
        list[str] | None, Option("--model", metavar="MODEL", help="A judge to ask. Repeatable.")
    ] = None,
    verdicts: Annotated[
        list[Path] | None,
        Option("--verdicts", metavar="FILE", help="A judge's stored verdicts. Repeatable."),
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Audit models as judges: agreement with the labels, and bias for position and length."""
    from everyrun.cli.measuring import announce, measure
    from everyrun.cli.output import print_json, print_screen
    from everyrun.records import InputError, RunOptions
    from everyrun.report.terminal.watch import audit_screen
    from everyrun.store import Store
    from everyrun.watch import AuditPlan

    plan = AuditPlan.read(pairs, models or [], verdicts or [], RunOptions().but(**given))
    if plan.runs:
        announce(plan.runs)
        with Store(store) as opened:
            measure(plan.runs, opened, "judges")
    audit = plan.audit()
    if audit.gaps and not audit.judges and all(run.refused for run in plan.runs):
        raise InputError(" ".join(audit.gaps.values()))
    if as_json:
        print_json(audit.to_json())
    else:
        print_screen(audit_screen(audit))
    if audit.gaps or any(run.progress.errored for run in plan.runs):
        raise Exit(3)


@flags.run_options("max_time")
def watch(
    path: Annotated[
        Path | None, Argument(metavar="CONFIG", help="What to measure. [default: watch.yaml]")
    ] = None,
    fail_on_drift: Annotated[
        bool, Option("--fail-on-drift", help="Exit 1 if any series has any flag.")
    ] = False,
    new_baseline: Annotated[
        list[str] | None,
        Option(
            "--new-baseline",
            metavar="SERIES",
            help="Accept this run's level for `MODEL on TRACK`, a model, a track or `all`. "
            "Repeatable.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the input and count the calls, but make none.")
    ] = False,
    init: Annotated[
        bool, Option("--init", help="Write a starter CONFIG and a GitHub Actions workflow.")
    ] = False,
    demo: Annotated[
        bool, Option("--demo", help="Make three weeks of history with scripted models.")
    ] = False,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="DIR", help="For --demo. [default: watch-demo in the store]"
        ),
    ] = None,
    *,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure models, add the scores to their history, and flag real change."""
    if init + demo + dry_run > 1:
        raise BadParameter("give only one of --init, --demo and --dry-run.")
    if demo and path:
        raise BadParameter("--demo takes no CONFIG: it keeps a history of its own, in -o DIR.")
    if new_baseline and (init or demo):
        raise BadParameter("--new-baseline is for a run that measures, not --init or --demo.")
    if output and not demo:
        raise BadParameter("-o is for --demo. CONFIG says where `history` and `site` go.")
    max_time = given.get("max_time")
    if max_time is not None and max_time <= 0:
        raise BadParameter("it must be more than 0.", param_hint="--max-time")
    if init:
        _init(path or _CONFIG, as_json)
    elif dry_run:
        _dry_run(path or _CONFIG, new_baseline or [], as_json)
    elif demo:
        _demo(output, store, as_json)
    else:
        point, finished = _measure_once(
            path or _CONFIG, new_baseline or [], max_time, store, as_json
        )
        if fail_on_drift and any(each.drift.flagged for each in point.results):
            raise Exit(1)
        if not finished or all(each.gap for each in point.results):
            raise Exit(3)


def _measure_once(
    path: Path, new_baseline: list[str], max_time: float | None, store: Path | None, as_json: bool
) -> tuple["HistoryEntry", bool]:
    from everyrun.cli.measuring import announce, measure
    from everyrun.cli.output import print_notice
    from everyrun.store import Store
    from everyrun.watch import (
        load_config,
        move_baselines,
        plan_runs,
        publish_site,
        record_point,
        verify_config,
    )

    config = load_config(path)
    verify_config(config)
    runs = plan_runs(config.models, config.tracks)
    move_baselines(runs, new_baseline)
    announce(runs)
    with Store(store) as opened:
        finished = measure(runs, opened, "watch", max_time)
        for cause in dict.fromkeys(run.cause for run in runs if run.cause):
            print_notice(f"gap: {cause}")
        history = record_point(config, runs)
        _print(history, store, as_json, path)
        publish_site(config, history, opened)
    _say_where(config)
    return history[-1], finished and all(run.ended for run in runs)


def _dry_run(path: Path, new_baseline: list[str], as_json: bool) -> None:
    from everyrun.cli.measuring import announce, workload
    from everyrun.cli.output import print_json
    from everyrun.watch import load_config, move_baselines, plan_runs, verify_config

    config = load_config(path)
    runs = plan_runs(config.models, config.tracks)
    move_baselines(runs, new_baseline)
    announce(runs)
    verify_config(config)
    if as_json:
        print_json(workload(runs))


def _demo(output: Path | None, store: Path | None, as_json: bool) -> None:
    from everyrun.cli.output import console, print_notice
    from everyrun.processes import run_sync
    from everyrun.store import Store
    from everyrun.watch.demo import NIGHTS, play_demo

    if output is None:
        with Store(store) as opened:
            output = opened.folder / "watch-demo"
    print_notice(f"Playing {NIGHTS} nights against two scripted models.")
    with console(sys.stderr).status("") as status:
        playing = play_demo(output, lambda night: status.update(f"Night {night} of {NIGHTS}"))
        config, history = run_sync(playing)
    _print(history, store, as_json)
    _say_where(config)


def _init(path: Path, as_json: bool) -> None:
    from rich.text import Text

    from everyrun.cli.output import print_json, print_screen
    from everyrun.report import formatting
    from everyrun.watch import write_starter

    files = write_starter(path)
    if as_json:
        written = [str(file) for file, new in files.items() if new]
        print_json({"written": written, "kept": [str(f) for f in files if not files[f]]})
        return
    check = formatting.command("watch", path, "--dry-run")
    lines = [f"{'Wrote' if new else 'Kept your'} {file}" for file, new in files.items()]
    lines += [
        "",
        f"Name your models in {path}, and check it with: {check}",
        "On GitHub, set the Actions variable EVERYRUN_GIT_URL to everyrun's git URL, add the key "
        "as an Actions secret, and set the source of Pages to Actions.",
    ]
    print_screen(Text(formatting.printable("\n".join(lines))))


def _print(
    history: list["HistoryEntry"], store: Path | None, as_json: bool, path: Path = _CONFIG
) -> None:
    from everyrun.cli.output import print_json, print_screen, store_flag
    from everyrun.report.terminal.watch import watch_screen

    if as_json:
        print_json(history[-1].to_json())
    else:
        print_screen(
            watch_screen(history, store_flag(store), [] if path == _CONFIG else [str(path)])
        )


def _say_where(config: "WatchConfig") -> None:
    from everyrun.cli.output import print_notice

    print_notice(f"History: {config.history}")
    if config.site:
        print_notice(f"Site: {config.site / 'index.html'}")
