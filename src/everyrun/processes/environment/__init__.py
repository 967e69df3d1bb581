"""The environment variables of users' code, which must never lead to the user's own database.

Start with `variables.py`. It finds a database's variables by `addresses.py` and `env_files.py`, and
points them at the trial's copy, or else at an address from `unusable.py`. `placeholders.py` fills
in `{db_url}` and `${NAME}`. `originals.py` refuses a SQLite file that no variable names.
"""
