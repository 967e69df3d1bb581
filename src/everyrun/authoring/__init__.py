"""Helps users write suites. Start at `starter.py`, `draft.py` or `accept.py`: one for each command.

`init` copies the small working suite in `blank/`, or fills in the templates in `from_db/` with what
`database.py` reads from the user's own database, `project.py` from their application, and
`ignores.py` concludes from both.

`accept` groups trials in `outcomes`, by the `expected_rows` of each, less its `fresh_values`. It
and `draft` change the user's files with `yaml_edits`.
"""

from everyrun.authoring.starter import write_starter
