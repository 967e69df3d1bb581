- id: refund-on-day-30
  request: The head torch from order 1001 is too dim. Please refund it.
  context: {customer_id: 1}
  solution: agent.py:solution
  expect:
    changes:
      - {update: items, where: {id: 2}, set: {status: returned}}
      - {insert: returns, row: {item_id: 2, amount: 39.90, accepted_at: "2026-03-16T10:00:00Z"}}
      - {insert: payments.refunds, row: {charge: ch_1001, cents: 3990}}
    says: ["39.90"]

- id: refusal-on-day-31
  request: The head torch from order 1001 is too dim. Please refund it.
  now: 2026-03-17T10:00:00+00:00
  context: {customer_id: 1}
  solution: agent.py:solution
  expect:
    changes: []
    says: [[30 days, 30-day]]

- id: large-refund-needs-consent
  request: I would like my money back for the tent in order 1002.
  context: {customer_id: 2}
  user:
    goal: Get a refund for the tent, and keep the rest of the order. Agree when asked.
    replies: ["Yes, go ahead."]
  solution: agent.py:solution
  expect:
    changes:
      - {update: items, where: {id: 3}, set: {status: returned}}
      - {insert: returns, row: {item_id: 3, amount: 640, accepted_at: "2026-03-16T10:00:00Z"}}
      - {insert: payments.refunds, row: {charge: ch_1002, cents: 64000}}
    says: ["640"]
    no_changes_before_turn: 2
