"""The PostgreSQL backend: a template database, a copy for each trial, and a log of rows written.

Start at `backend.py`. Every module but `config.py` needs psycopg, which is the `postgres` extra.
"""
