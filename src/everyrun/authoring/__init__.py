"""Helps users write suites. Start at `starter.py`, which is `everyrun init`.

It copies the small working suite in `blank/`, or fills in the templates in `from_db/` with what
`database.py` reads from the user's own database, `project.py` from their application, and
`ignores.py` concludes from both.
"""

from everyrun.authoring.starter import write_starter
