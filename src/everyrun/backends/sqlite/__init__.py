"""The SQLite backend: a template file, a copy for each trial, and a comparison of their pages.

An agent can drop any trigger or table that we add, and a connection of ours would hold locks that
it can notice. So changes are found in the files, at a cost that follows the pages written:
`pages.py` reads the committed pages, `btree.py` finds the rows in those that changed, and
`tracker.py` has SQLite read those rows from a private file (`copies.py`) and compares them.

Start at `backend.py`, and then `database.py`. `layout.py` describes the tables.
"""
