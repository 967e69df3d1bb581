# yaml-language-server: $schema=.schemas/suite.json
policy: policy.md
now: 2026-03-16T10:00:00
backend:
  type: sqlite
  setup: [schema.sql]
  # Never compared, since they differ between two right answers.
  ignore: [refunds.id, refunds.created_at]
tools: [tools.py]
tasks: [tasks.yaml]
