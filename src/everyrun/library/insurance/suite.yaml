name: insurance
description: An auto insurer's service line, across policies, billing, claims and a state registry.
policy: policy.md
now: 2026-06-15T11:00:00
backend:
  type: sqlite
  setup: [schema.sql, seed.sql]
  ignore:
    # Generated ids, which depend on the order of the calls.
    - claims.id
    - entries.id
    - notices.id
    - payouts.id
    - referrals.id
    # Free text, which no two agents word alike.
    - claims.account
    - referrals.note
tools: [tools.py]
tasks: [tasks/*.yaml]
