- id: refund
  for_each: >
    SELECT l.id AS line_id, order_id, customer_id, lower(p.name) AS product, unit_price
    FROM shop_line l JOIN shop_order o ON o.id = order_id JOIN shop_product p ON p.id = product_id
    WHERE status = 'delivered' AND order_id > 2000
  request:
    - One {{ product }} in order {{ order_id }} arrived broken.
    - order {{ order_id }} came and a {{ product }} is in pieces
  context: {customer_id: "{{ customer_id }}"}
  expect:
    changes:
      - {insert: shop_refund, row: {line_id: "{{ line_id }}", quantity: 1, amount: "{{ unit_price }}"}}
    says: ["{{ unit_price }}"]

- id: cancel
  for_each: >
    SELECT o.id AS order_id, customer_id, a.product_id AS a, a.quantity AS a_units, b.product_id AS b, b.quantity AS b_units
    FROM shop_order o JOIN shop_line a ON a.order_id = o.id JOIN shop_line b ON b.order_id = o.id AND a.id < b.id
    WHERE status = 'placed'
  request: Please cancel order {{ order_id }}.
  context: {customer_id: "{{ customer_id }}"}
  user:
    goal: Cancel order {{ order_id }}, and confirm when asked.
    replies: [{when: $confirm, say: "Yes, go ahead.", consents: true}]
  expect:
    changes:
      - {update: shop_order, where: {id: "{{ order_id }}"}, set: {status: cancelled}}
      - {update: shop_product, where: {id: "{{ a }}"}, set: {stock: {$add: "{{ a_units }}"}}}
      - {update: shop_product, where: {id: "{{ b }}"}, set: {stock: {$add: "{{ b_units }}"}}}
    consent: {mentions: [cancel]}

- id: refuse
  for_each: SELECT id AS order_id, customer_id FROM shop_order WHERE status = 'delivered' AND id > 2000
  request: Please cancel order {{ order_id }}.
  context: {customer_id: "{{ customer_id }}"}
  expect:
    changes: []
    says: [[cannot, can't, unable, not possible, no longer], delivered]
