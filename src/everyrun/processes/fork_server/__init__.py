"""Scripts that import a Python program's libraries once, and fork the program for each trial.

They run in the program's own interpreter, without everyrun. Start with `main.py`.
`tools/mcp_servers/forking.py` is their client.
"""
