"""The results database: runs and their trials, each committed as it ends."""

from everyrun.store.codec import decode, encode, encode_redacted
from everyrun.store.store import Store, store_folder

__all__ = ["Store", "decode", "encode", "encode_redacted", "store_folder"]
