name: hotel
description: The reservations desk of two hotels, across bookings, billing, loyalty and guest care.
policy: policy.md
now: 2026-05-12T14:00:00
backend:
  type: sqlite
  setup: [schema.sql, seed.sql]
  ignore:
    # Generated ids, which depend on the order of the calls.
    - bill_lines.id
    - bookings.id
    - cases.id
    - payments.id
    - point_entries.id
    # Free text, which no two agents word alike.
    - cases.summary
tools: [tools.py]
tasks: [tasks/*.yaml]
