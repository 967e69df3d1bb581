"""`everyrun demo`."""

from everyrun.cli import flags


def demo(
    seed: flags.Seed = 0, store: flags.StoreFolder = None, as_json: flags.AsJson = False
) -> None:
    """Run the retail suite with a scripted agent. Needs no key and no network."""
    from everyrun.cli.playing import finish, play
    from everyrun.engine import load_suites, start_run
    from everyrun.records import RunOptions
    from everyrun.suites import LIBRARY

    suites = load_suites([LIBRARY / "retail"])
    options = RunOptions(agent="flaky", seed=seed, jobs=4)
    finish(play(lambda *rest: start_run(suites, options, *rest), store), store, as_json)
