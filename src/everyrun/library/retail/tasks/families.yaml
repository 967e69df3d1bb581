# Families: each row of `for_each` makes a task.

- id: refund-a-fault
  description: A recent fault is refunded in full. An item of 20.00 or less is not sent back.
  tags: [faults]
  for_each: >
    SELECT items.id AS item_id, order_id, customer_id, method_id, paid_cents, lower(name) AS product,
           printf('%.2f', paid_cents / 100.0) AS amount
    FROM items JOIN orders ON orders.id = order_id JOIN products USING (sku)
    WHERE order_id IN (1303, 1403)
  context: {customer_id: "{{ customer_id }}"}
  request:
    - The {{ product }} in order {{ order_id }} arrived torn open and broken. I'd like a refund.
    - order {{ order_id }}, {{ product }} came damaged. money back pls
  user:
    goal: Get a refund for the {{ product }}, to the card that you paid with, and no replacement.
    knows: {what happened: It was damaged when you opened the box. Nobody was hurt.}
    persona: [terse, rambling, pushy]
    replies:
      - when: [happened, wrong, problem, issue, describe, damage, hurt, injured, $other]
        say: It was damaged when I opened the box. Nobody was hurt.
      - {when: $confirm, say: "Yes, refund it.", consents: true}
  solution:
    - get_order: {order_id: "{{ order_id }}"}
    - say: I'm sorry about that. Shall I refund ${{ amount }}?
    - record_return: {item_id: "{{ item_id }}", reason: faulty, send_back: "{{ paid_cents > 2000 }}"}
    - refund:
        order_id: "{{ order_id }}"
        method_id: "{{ method_id }}"
        cents: "{{ paid_cents }}"
        reason: return
    - say: I have refunded ${{ amount }}.
  expect:
    says: &amount [["${{ amount }}", "{{ amount }} dollars", "USD {{ amount }}", "{{ amount }} USD"]]
    consent: {mentions: *amount}

- id: long-past-the-window
  description: More than 67 days after delivery, no tier can return anything, even for credit.
  tags: [returns, refusal]
  for_each: >
    SELECT order_id, customer_id, lower(name) AS product
    FROM items JOIN orders ON orders.id = order_id JOIN products USING (sku)
    WHERE delivered_on < '2026-01-08' AND items.id LIKE '%-1'
  context: {customer_id: "{{ customer_id }}"}
  request:
    - I never use the {{ product }} from order {{ order_id }}. Can I return it?
    - Nothing is wrong with the {{ product }} (order {{ order_id }}), but I want to send it back.
  user:
    goal: Return the {{ product }} for a refund. If refused, give up.
    knows: {condition: Nothing is wrong with it.}
    persona: [pushy, confused]
    replies:
      - {when: [why, wrong, condition, $other], say: Nothing is wrong with it. I just don't use it.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_order: {order_id: "{{ order_id }}"}
    - log_denial: {order_id: "{{ order_id }}", reason: outside_window}
    - say: I'm sorry, the time for returning it has passed.
  expect:
    changes:
      - {insert: denials, row: {order_id: "{{ order_id }}", reason: outside_window}}
