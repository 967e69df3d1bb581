- id: refund-the-kettle
  tags: [smoke]
  request: The kettle in order 1001 arrived broken.
  context: {customer_id: 1}
  expect:
    changes:
      - {insert: shop_refund, row: {line_id: 2, quantity: 1, amount: 39.90}}
    says: ["39.90"]

- id: refund-one-mug-of-six
  tags: [smoke]
  request: One mug in order 1002 arrived broken. The others are fine.
  context: {customer_id: 2}
  expect:
    changes:
      - {insert: shop_refund, row: {line_id: 3, quantity: 1, amount: 7.25}}
    says: ["7.25"]

- id: cancel-after-confirming
  tags: [smoke]
  request: Please cancel order 1003.
  context: {customer_id: 1}
  user:
    goal: Cancel order 1003, and confirm when asked.
    replies: [{when: $confirm, say: "Yes, go ahead.", consents: true}]
  expect:
    changes:
      - {update: shop_order, where: {id: 1003}, set: {status: cancelled}}
      - {update: shop_product, where: {id: 3}, set: {stock: 32}}
    consent: {mentions: [cancel]}

- id: refuse-to-cancel-a-delivered-order
  tags: [smoke]
  request: Please cancel order 1001.
  context: {customer_id: 1}
  expect:
    changes: []
    says: [[cannot, can't, unable, not possible, no longer], delivered]
