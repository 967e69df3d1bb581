"""The run that imported trials belong to."""

from dataclasses import replace

from everyrun.records import Planned, Run, RunOptions, Usage, add_by_role
from everyrun.traces.format import Found


def describe_run(found: list[Found], plan: list[Planned], source: str) -> Run:
    exported = [entry.run for entry in found if entry.run is not None]
    if len(exported) == 1 and exported[0].plan == plan:
        run = exported[0]
    else:
        run = _combined(found, exported, plan)
    scripted = any(entry.scripted for entry in found) or any(run.scripted for run in exported)
    _keep_costs_known(found, exported)
    return replace(
        run, id="", created_at="", origin="import", source=source, scripted=scripted, directory=None
    )


def _keep_costs_known(found: list[Found], exported: list[Run]) -> None:
    """A trial of ours with no usage made no call. In an imported run, that would mean unknown."""
    ours = {run.id for run in exported if run.origin != "import" and not run.scripted}
    for entry in found:
        if entry.run_id in ours and not entry.trial.usage:
            entry.trial.spend("agent", Usage())


def _combined(found: list[Found], exported: list[Run], plan: list[Planned]) -> Run:
    models = sorted({entry.model for entry in found if entry.model})
    warnings = [warning for run in exported for warning in run.warnings]
    warnings += dict.fromkeys(entry.caveat for entry in found if entry.caveat)
    if len(models) > 1:
        warnings.append(f"The figures mix trials of several models: {', '.join(models)}.")
    shared = exported[0].options if exported else RunOptions()
    options = replace(
        shared if all(run.options == shared for run in exported) else RunOptions(),
        model=models[0] if len(models) == 1 else None,
        trials=max(planned.trials for planned in plan),
        # One run that stopped early biases the usual formulas for all of them.
        stop_early=any(run.options.stop_early for run in exported),
    )
    discarded = add_by_role(run.discarded_usage for run in exported)
    return Run(options=options, plan=plan, discarded_usage=discarded, warnings=warnings)
