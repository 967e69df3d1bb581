"""What `watch` does in each of its modes, and the progress that it shares with `judges`.

Apart from `commands.watch`, so that other commands do not import `everyrun.watch`.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from rich.text import Text

from everyrun.cli.output import console, print_json, print_notice, print_screen, store_flag, warn
from everyrun.processes import run_sync
from everyrun.records import Run
from everyrun.report import formatting
from everyrun.report.terminal.watch import showing_jobs, watch_screen
from everyrun.stats import HistoryEntry
from everyrun.store import Store
from everyrun.watch import (
    AgentTrack,
    TrackRun,
    WatchConfig,
    load_config,
    measure_all,
    move_baselines,
    plan_runs,
    publish_site,
    record_point,
    verify_config,
    write_starter,
)

DEFAULT_CONFIG = Path("watch.yaml")


def _workload(runs: Sequence[TrackRun]) -> dict[str, int]:
    """How many single calls and how many agent trials they take, as `--dry-run --json` says."""
    trials = sum(run.track.trials for run in runs if isinstance(run.track, AgentTrack))
    return {"calls": sum(run.track.trials for run in runs) - trials, "suite_trials": trials}


def announce(runs: Sequence[TrackRun]) -> None:
    """Print the workload to standard error."""
    calls, trials = _workload(runs).values()
    parts = [formatting.count(calls, "call")] if calls else []
    parts += [f"{formatting.count(trials, 'agent trial')} of several calls each"] if trials else []
    each = ", ".join(dict.fromkeys(f"{run.track.name} {run.track.trials:,}" for run in runs))
    models = formatting.count(len({run.model.name for run in runs}), "model")
    print_notice(f"To make: {' and '.join(parts)}, for {models}. For each: {each}.")


def measure(
    runs: Sequence[TrackRun],
    store: Store,
    origin: Literal["watch", "judges"],
    max_seconds: float | None = None,
) -> bool:
    """Play them all. Returns False after Ctrl-C, which leaves the unfinished ones as gaps."""
    named = [(f"{run.model.name} on {run.track.name}", run.progress) for run in runs]
    try:
        with showing_jobs(named, console(sys.stderr)):
            run_sync(measure_all(runs, store, Run(origin=origin), max_seconds))
    except KeyboardInterrupt:
        if all(run.measurement.gap for run in runs):
            raise
        return False
    finally:
        stored = [run.progress.run for run in runs if run.progress.run]
        warn(dict.fromkeys(warning for run in stored for warning in run.warnings))
    return True


def watch_once(
    path: Path, new_baseline: list[str], max_time: float | None, store: Path | None, as_json: bool
) -> tuple[HistoryEntry, bool]:
    """Add a point to the history and print it. Returns it, and whether every run ended."""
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
        _print_history(history, store, as_json, path)
        publish_site(config, history, opened)
    _say_where(config)
    return history[-1], finished and all(run.ended for run in runs)


def watch_dry_run(path: Path, new_baseline: list[str], as_json: bool) -> None:
    config = load_config(path)
    runs = plan_runs(config.models, config.tracks)
    move_baselines(runs, new_baseline)
    announce(runs)
    verify_config(config)
    if as_json:
        print_json(_workload(runs))


def watch_demo(output: Path | None, store: Path | None, as_json: bool) -> None:
    from everyrun.watch.demo import NIGHTS, play_demo

    if output is None:
        with Store(store) as opened:
            output = opened.folder / "watch-demo"
    print_notice(f"Playing {NIGHTS} nights against two scripted models.")
    with console(sys.stderr).status("") as status:
        playing = play_demo(output, lambda night: status.update(f"Night {night} of {NIGHTS}"))
        config, history = run_sync(playing)
    _print_history(history, store, as_json)
    _say_where(config)


def watch_init(path: Path, as_json: bool) -> None:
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


def _print_history(
    history: list[HistoryEntry], store: Path | None, as_json: bool, path: Path = DEFAULT_CONFIG
) -> None:
    if as_json:
        print_json(history[-1].to_json())
    else:
        config = [] if path == DEFAULT_CONFIG else [str(path)]
        print_screen(watch_screen(history, store_flag(store), config))


def _say_where(config: WatchConfig) -> None:
    print_notice(f"History: {config.history}")
    if config.site:
        print_notice(f"Site: {config.site / 'index.html'}")
