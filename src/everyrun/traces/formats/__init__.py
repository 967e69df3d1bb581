"""The built-in trace formats. Each is registered under `everyrun.traces` in pyproject.toml."""
