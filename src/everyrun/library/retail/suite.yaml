name: retail
description: Customer service for an outdoor shop, across its orders, payments and help desk.
policy: policy.md
now: 2026-03-16T10:00:00
backend:
  type: sqlite
  setup: [schema.sql, seed.sql]
  ignore:
    # Generated ids, which depend on the order of the calls.
    - addresses.id
    - denials.id
    - payments.id
    - tickets.id
    # Free text, which no two agents word alike.
    - addresses.street
    - addresses.city
    - tickets.summary
tools: [tools.py]
tasks: [tasks/*.yaml]
