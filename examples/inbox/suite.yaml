name: inbox
description: An assistant that files mail. Its system of record is a Maildir.
policy: policy.md
backend:
  type: python
  reset: maildir.py:reset
  snapshot: maildir.py:snapshot
  write: maildir.py:write
  copies: 16  # Each reset makes a Maildir of its own.
tools: [tools.py]
tasks: [tasks.yaml]
