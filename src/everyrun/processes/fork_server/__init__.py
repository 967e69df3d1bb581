"""Imports Python code once, and forks a process for each trial.

`server.py` is the loop, and `client.py` everyrun's end of it. There are two kinds of server:

- `main.py` runs an MCP server's program, and shares the libraries that `imports.py` allows.
  These are scripts, which run in the program's own interpreter without everyrun.
- `application.py` shares an isolated trial's whole application, if `import_watch.py` allows it.
"""
