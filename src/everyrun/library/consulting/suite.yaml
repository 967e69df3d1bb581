name: consulting
description: IT and HR support at a consultancy, across leave, expenses, equipment and staffing.
policy: policy.md
now: 2026-11-10T09:30:00
backend:
  type: sqlite
  setup: [schema.sql, seed.sql]
  ignore:
    # Generated ids, which depend on the order of the calls.
    - expenses.id
    - leave.id
    - letters.id
    # Free text, which no two agents word alike.
    - tickets.summary
tools: [tools.py]
tasks: [tasks/*.yaml]
