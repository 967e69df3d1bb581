"""The results database: runs and their trials, each committed as it ends.

Start at `store`. `codec` turns records into JSON, `masking` takes their credentials out, and
`migrations` has the tables.
"""

from everyrun.store.codec import decode, encode
from everyrun.store.masking import encode_redacted, restored, without_secrets
from everyrun.store.store import Store, claimed_runs, store_folder
