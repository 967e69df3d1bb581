name: bank-it
description: A digital bank's internal desk for access, account security and staff compliance.
policy: policy.md
now: 2026-09-09T14:00:00
backend:
  type: sqlite
  setup: [schema.sql, seed.sql]
  ignore:
    # Generated ids, which depend on the order of the calls.
    - approvals.id
    - cases.id
    - clearances.id
    - gifts.id
    - refusals.id
    # Free text, which no two agents word alike.
    - cases.note
    - gifts.item
tools: [tools.py]
tasks: [tasks/*.yaml]
