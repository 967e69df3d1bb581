"""The PostgreSQL backend: a template database, a copy for each trial, and a log of rows written.

`setup.py` builds the template, and `server.py` creates and drops its copies. Triggers in each copy
log every row that any client writes (`log.py`), so a poll costs only as much as was written. The
agent's role could tamper with that log, so `tracker.py` checks it against each table's checksum,
and compares the whole table when in doubt. Roles and databases belong to the whole server, so
`server_state.py` attributes changes to them and undoes them. `replay.py` writes given changes.

Start at `backend.py`. Every module but `config.py` needs psycopg, which is the `postgres` extra.
"""
