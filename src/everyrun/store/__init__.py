"""The results database: runs and their trials, each committed as it ends."""

from everyrun.store.codec import decode, encode
from everyrun.store.store import Store, store_folder

__all__ = ["Store", "decode", "encode", "store_folder"]
