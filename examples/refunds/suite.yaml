name: refunds
description: A shop's own agent, with SQLAlchemy tools, Alembic migrations and a payment API.
policy: policy.md
now: 2026-03-16T10:00:00+00:00
backend:
  type: postgres
  url: ${POSTGRES_URL}
  setup:
    - command: [python, -m, alembic, upgrade, head]
    - fakes.sql
    - seed.sql
  ignore:
    - audit_log
    - returns.id
    - returns.refund_id
    - payments.refunds.id
    - payments.refunds.idempotency_key
services:
  payments: fakes.py:app
tasks: [tasks.yaml]
