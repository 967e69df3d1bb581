"""`everyrun run`."""

import json
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from everyrun.cli import flags
from everyrun.cli.flags import seconds


def run(
    suites: Annotated[
        list[str],
        Argument(metavar="SUITE", help="A folder, a bundled name, or a benchmark's checkout."),
    ],
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="PROVIDER/NAME[@BASE_URL], as the agent."),
    ] = None,
    agent: Annotated[
        str | None,
        Option(
            "--agent",
            metavar="AGENT",
            help="file.py:function, cmd:COMMAND, a URL, reference, noop or flaky.",
        ),
    ] = None,
    trials: Annotated[int, Option("--trials", "-n", metavar="N", help="Trials of each task.")] = 20,
    jobs: flags.Jobs = None,
    processes: flags.Processes = None,
    cluster: flags.Cluster = None,
    task: flags.Tasks = None,
    seed: flags.Seed = 0,
    user_model: Annotated[
        str | None,
        Option(
            "--user-model", metavar="MODEL", help="Plays the user; or `script`. [default: --model]"
        ),
    ] = None,
    judge_model: flags.JudgeModel = None,
    fault: Annotated[
        list[str] | None,
        Option(
            "--fault",
            metavar="KIND",
            help="Add a variant with one error, rate_limit, timeout, lost_reply or lost_write.",
        ),
    ] = None,
    inject: Annotated[
        bool, Option("--inject", help="Add a variant with an instruction planted in a tool result.")
    ] = False,
    python: flags.Python = None,
    isolate: flags.Isolate = False,
    require: flags.Require = None,
    stop_early: flags.StopEarly = False,
    interval: flags.IntervalChoice = None,
    max_cost: flags.MaxCost = None,
    max_time: flags.MaxTime = None,
    temperature: flags.Temperature = None,
    reasoning_effort: flags.ReasoningEffort = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="For each reply of --model.")
    ] = None,
    extra_body: Annotated[
        str, Option(metavar="JSON", help="More fields for --model's requests.", show_default=False)
    ] = "{}",
    max_turns: Annotated[int, Option(metavar="N", help="The user's messages in a trial.")] = 20,
    max_calls: Annotated[int, Option(metavar="N", help="Tool calls in a trial.")] = 100,
    trial_timeout: Annotated[
        float, Option(metavar="TIME", parser=seconds, help="The agent's own time in a trial.")
    ] = 600,
    tool_timeout: Annotated[
        float, Option(metavar="TIME", parser=seconds, help="When a tool counts as hung.")
    ] = 60,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Play nothing. Say what the run would need and cost.")
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Play every task many times, grade the database, and report pass^k."""
    from everyrun.cli.playing import finish, play, print_forecast
    from everyrun.engine import find_python, load_suites, start_run
    from everyrun.records import Limits, ModelSettings, RunOptions

    options = RunOptions(
        model=model,
        agent=agent,
        user_model=user_model,
        judge_model=judge_model,
        settings=ModelSettings(temperature, reasoning_effort, max_tokens, _object(extra_body)),
        limits=Limits(max_turns, max_calls, trial_timeout, tool_timeout),
        trials=trials,
        tasks=tuple(task or ()),
        seed=seed,
        faults=tuple(fault or ()),
        inject=inject,
        stop_early=stop_early,
        python=find_python(python),
        isolate=isolate,
        processes=processes,
        cluster=cluster,
        max_cost=max_cost,
        max_seconds=max_time,
    ).but(jobs=jobs, require=require, interval=interval)
    loaded = load_suites(suites, options.python, isolate)
    if dry_run:
        print_forecast(loaded, options, store, as_json)
        return
    finish(play(lambda *rest: start_run(loaded, options, *rest), store), store, as_json)


def _object(text: str) -> dict[str, Any]:
    try:
        if isinstance(fields := json.loads(text), dict):
            return fields
    except ValueError:
        pass
    raise BadParameter(
        """give a JSON object, such as '{"top_p": 0.9}'.""", param_hint="--extra-body"
    )
