"""The command line. Start at `app`, which lists the functions in `commands/`.

`flags` has their shared arguments and `output` their printing. `playing` runs trials for them, and
`measuring` the tracks of `watch` and `judges`.
"""

from everyrun.cli.app import app, main
