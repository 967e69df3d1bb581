"""`everyrun view`."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from everyrun.cli import flags
from everyrun.cli.report import read_points


def view(
    name: Annotated[
        str | None, Argument(metavar="RUN", help="The run to start at. [default: all runs]")
    ] = None,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", min=1, max=65535, help="[default: any that is free]"),
    ] = None,
    history: flags.History = None,
    no_open: Annotated[bool, Option("--no-open", help="Do not start a browser.")] = False,
    store: flags.StoreFolder = None,
) -> None:
    """Browse the store on this machine, and follow a run as it goes."""
    import asyncio
    import threading
    import webbrowser

    from everyrun.cli.output import complain
    from everyrun.report.site import LiveSite, run_page, serve_site
    from everyrun.store import Store, store_folder

    start = ""
    if name is not None:
        with Store(store, create=False) as opened:
            start = run_page(opened.find(name).id)
    read_points(history)  # A bad --history is an error now, and not on the first page.
    site = LiveSite(store_folder(store), history, read_points)

    async def serve() -> None:
        async with serve_site(site, port or 0) as url:
            complain(f"Serving {store_folder(store)} at {url}{start}\nPress Ctrl-C to stop.")
            if sys.stderr.isatty() and not no_open:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=[url + start], daemon=True).start()
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())
