- id: refund-the-kettle
  request: The kettle in order 1001 arrived broken.
  context: {customer_id: 1}
  expect:
    changes:
      - {insert: shop_refund, row: {line_id: 2, quantity: 1, amount: 39.90}}
    says: ["39.90"]

- id: refund-one-mug-of-six
  request: One mug in order 1002 arrived broken. The others are fine.
  context: {customer_id: 2}
  expect:
    changes:
      - {insert: shop_refund, row: {line_id: 3, quantity: 1, amount: 7.25}}
    says: ["7.25"]

- id: cancel-after-confirming
  request: Please cancel order 1003.
  context: {customer_id: 1}
  user:
    goal: Cancel order 1003, and confirm when asked.
    replies: ["Yes, go ahead."]
  expect:
    changes:
      - {update: shop_order, where: {id: 1003}, set: {status: cancelled}}
      - {update: shop_product, where: {id: 3}, set: {stock: 32}}
    no_changes_before_turn: 2

- id: refuse-to-cancel-a-delivered-order
  request: Please cancel order 1001.
  context: {customer_id: 1}
  expect:
    changes: []
    says: [delivered]
