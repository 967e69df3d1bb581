"""The command line. Start at `app`, which lists the functions in `commands/`.

`flags` has their shared arguments, `output` their printing, and `playing` their progress.
"""

from everyrun.cli.app import app, main
