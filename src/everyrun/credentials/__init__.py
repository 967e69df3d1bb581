"""Keeps keys and passwords out of all that is stored or printed. Standard library only.

`finding` recognises credentials in settings and in text. `masking` remembers those that this
process has seen, and replaces them: start at `redact`.
"""

from everyrun.credentials.finding import is_secret_name
from everyrun.credentials.masking import MASK, known_secrets, mask_fields, redact, remember_secrets
