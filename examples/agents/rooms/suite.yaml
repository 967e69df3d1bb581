name: rooms
policy: policy.md
now: 2026-03-16T08:30:00
backend:
  type: sqlite
  setup: [schema.sql]
  ignore: [bookings.id]
tools: [tools.py]
tasks: [tasks.yaml]
