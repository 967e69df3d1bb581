"""Loads suites. Start at `load.py`, which picks the format.

Our own format is a folder of YAML, SQL and Python: `forms.py` has its keys, and `reader.py` and
`tasks.py` read them, with `families.py` for `for_each`. Any other is a `SuiteFormat` in the entry
point group `everyrun.suites`.
"""

from everyrun.suites.families import sample_members
from everyrun.suites.load import bundled_suites, load_suite
from everyrun.suites.personas import draw_wording_and_persona, persona_text
from everyrun.suites.reader import LIBRARY
from everyrun.suites.secrets import remember_settings
from everyrun.suites.suite import Suite, SuiteFormat, add_extra_figures
