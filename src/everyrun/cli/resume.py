"""`everyrun resume`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from everyrun.cli import flags

if TYPE_CHECKING:
    from everyrun.records import RunOptions


def resume(
    name: flags.RunName = "latest",
    jobs: flags.Jobs = None,
    processes: flags.Processes = None,
    cluster: flags.Cluster = None,
    require: flags.Require = None,
    stop_early: flags.StopEarly = False,
    max_cost: flags.MaxCost = None,
    max_time: flags.MaxTime = None,
    tool_timeout: Annotated[
        float | None,
        Option(metavar="TIME", parser=flags.seconds, help="When a tool counts as hung."),
    ] = None,
    agent: Annotated[
        str | None,
        Option("--agent", metavar="AGENT", help="The run's own again, if it held a key."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Go on even if the suite or the agent's code has changed.")
    ] = False,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Play a run's errored and missing trials.

    Graded trials are never played again. --max-cost, --max-time, --stop-early, --processes and
    --cluster hold for one command, so give them again if you want them.
    """
    from everyrun.cli.playing import finish, play
    from everyrun.engine import load_run, resume_run

    def amend(options: "RunOptions") -> "RunOptions":
        options = options.but(jobs=jobs, require=require)
        if tool_timeout is not None:
            options = replace(options, limits=replace(options.limits, tool_seconds=tool_timeout))
        options = replace(options, processes=processes, cluster=cluster)
        return replace(options, max_cost=max_cost, max_seconds=max_time)

    run = load_run(name, store=store).run
    work = partial(resume_run, run, amend=amend, force=force, stop_early=stop_early, agent=agent)
    finish(play(work, store), store, as_json)
