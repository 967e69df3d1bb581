"""The commands, a file for each group. To add one, write its function and list it in `cli.app`.

A command parses its arguments, calls one function and prints. It imports all but `flags` and
`output` inside its body, so that `--help` is instant.
"""
