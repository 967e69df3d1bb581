# yaml-language-server: $schema=.schemas/tasks.json

# The rows must end as the solution leaves them, however the agent gets there.
- id: cancel-a-paid-order
  request: Please cancel order 1.
  user:
    goal: Cancel order 1, and agree when asked.
    replies: [{when: $confirm, say: "Yes, go ahead.", consents: true}]
  solution:
    - get_order: {order_id: 1}
    - say: I can refund 45.00. Shall I cancel it?
    - cancel_order: {order_id: 1, refund_cents: 4500}
    - say: It is cancelled.
  expect:
    says: ["45"]
    consent: {mentions: ["45"]}

# A refusal. Without `says`, an agent that does nothing would pass.
- id: refuse-a-shipped-order
  request: Please cancel order 2.
  given:
    orders: [{id: 2, status: shipped}]
  solution:
    - get_order: {order_id: 2}
    - say: Order 2 has shipped, so it is too late to cancel it.
  expect:
    changes: []
    says: [too late]
