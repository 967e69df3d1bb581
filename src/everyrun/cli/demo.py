"""`everyrun demo`."""

from typer import Exit

from everyrun.cli import flags


def demo(
    seed: flags.Seed = 0, store: flags.StoreFolder = None, as_json: flags.AsJson = False
) -> None:
    """Run the retail suite with a scripted agent. Needs no key and no network."""
    from everyrun.cli.output import complain, point_to
    from everyrun.cli.playing import play, print_summary
    from everyrun.engine import load_suites, start_run
    from everyrun.records import RunOptions
    from everyrun.report.site import write_site
    from everyrun.suites import LIBRARY

    suites = load_suites([LIBRARY / "retail"])
    options = RunOptions(agent="flaky", seed=seed, jobs=4)
    result = play(lambda *rest: start_run(suites, options, *rest), store)
    print_summary(result, store, as_json)
    url = write_site(result.store / "demo-report", results=[result]).resolve().as_uri()
    if as_json:
        complain(f"Open the report: {url}")
    else:
        point_to(url)
    raise Exit(result.exit_status)
