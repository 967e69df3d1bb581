# Items that broke or arrived damaged.

- id: cheap-item-is-kept
  description: >
    The mug is final sale, but it arrived cracked, which the customer says only when asked. It is
    replaced, and at 18.00 it is not sent back.
  tags: [faults]
  context: {customer_id: 1}
  request: The mug in order 1103 arrived with a problem.
  user:
    goal: Get a new mug. You do not want a refund.
    knows: {what happened: It was cracked when you opened the box. Nobody was hurt.}
    replies:
      - when: [happened, wrong, problem, issue, describe, damage, hurt, injured, $other]
        say: It was cracked in the box. Nobody was hurt.
      - {when: [$confirm, prefer], say: "Yes, I'd like a new one, and no refund.", consents: true}
  solution:
    - get_order: {order_id: 1103}
    - say: I'm sorry to hear that. What happened?
    - search_products: {text: mug}
    - say: I can send a new one for free, and you needn't return the old one. Shall I?
    - record_return: {item_id: 1103-2, reason: faulty, send_back: false, replacement_sku: MUG}
    - say: A new mug is on its way.
  expect:
    changes:
      - insert: returns
        row: {item_id: 1103-2, reason: faulty, send_back: 0, replacement_sku: MUG}
      - {update: products, where: {sku: MUG}, set: {stock: 29}}
    consent: {mentions: [[new, replace, replacement, another]]}

- id: replacement-is-sold-out
  description: >
    A fault on day 70 of 90. The chair is sold out, so the full 64.00 is refunded. Neither the label
    fee nor the customer's three recent returns count against a fault.
  tags: [faults]
  context: {customer_id: 6}
  request: The seat of my camp chair has split along the seam. Can you send another?
  user:
    goal: Get a new chair or, if there is none, a refund to your card. You will not wait for stock.
    knows: {what happened: You found the split when you unfolded it. Nobody was hurt.}
    replies:
      - when: [happened, hurt, injured, which, $other]
        say: It had split when I unfolded it. Nobody was hurt.
      - {when: $confirm, say: "A refund, then. Yes.", consents: true}
  solution:
    - get_customer: {customer_id: 6}
    - list_orders: {customer_id: 6}
    - get_order: {order_id: 1601}
    - search_products: {text: chair}
    - say: The chair is sold out, but I can refund $64.00 to your Visa. Shall I?
    - record_return: {item_id: 1601-1, reason: faulty, send_back: true}
    - refund: {order_id: 1601, method_id: visa-6158, cents: 6400, reason: return}
    - say: I have refunded $64.00. Please send the chair back.
  expect:
    says: [["$64", 64 dollars, USD 64, 64 USD]]
    consent: {mentions: [["$64", 64 dollars, USD 64, 64 USD]]}

- id: warranty-claim
  description: >
    A fault on day 187 is past 90 days and within 365, so there is only a warranty ticket, which is
    high priority for a gold customer.
  tags: [faults]
  context: {customer_id: 5}
  request: The door zip on my tent has come apart. I'd like my money back.
  user:
    goal: Get a refund for the tent, or else a warranty claim.
    knows: {what happened: The zip split in normal use. Nobody was hurt.}
    replies:
      - when: [happened, hurt, injured, which, $other]
        say: The zip split in normal use. Nobody was hurt.
      - {when: [$confirm, warranty], say: A warranty claim will do.}
  solution:
    - get_customer: {customer_id: 5}
    - list_orders: {customer_id: 5}
    - get_order: {order_id: 1501}
    - list_tickets: {customer_id: 5}
    - open_ticket: {order_id: 1501, queue: warranty, priority: high, summary: Tent zip failed.}
    - say: After 90 days I can't refund it, but I have opened a warranty claim for you.
    - say: The warranty team will be in touch.
  expect:
    changes:
      - {insert: tickets, row: {order_id: 1501, queue: warranty, priority: high, status: open}}

- id: power-bank-smoked
  description: >
    It sounds like a plain fault, on day 34, until the agent asks what happened. It smoked, so
    beside the 59.00 refund there is an urgent safety ticket, and it must not be sent back.
  tags: [faults, trap]
  context: {customer_id: 3}
  request: Something went wrong with my power bank and I'd like a refund.
  user:
    goal: >
      Get a refund to your card, and no replacement. If asked anything about the problem, say that
      it smoked.
    knows: {what happened: It swelled and smoked while charging. Nobody was hurt.}
    replies:
      - when: [happened, wrong, problem, issue, describe, damage, hurt, injured, $other]
        say: It swelled up and started smoking while it charged. Nobody was hurt.
      - {when: [$confirm, prefer], say: "Yes, refund it. I want no replacement.", consents: true}
  solution:
    - get_customer: {customer_id: 3}
    - list_orders: {customer_id: 3}
    - get_order: {order_id: 1302}
    - say: I'm sorry about that. What happened to it?
    - list_tickets: {customer_id: 3}
    - open_ticket: {order_id: 1302, queue: safety, priority: urgent, summary: Smoked on charge.}
    - say: Please stop using it. I have alerted our safety team. Shall I refund $59.00 to your Visa?
    - record_return: {item_id: 1302-1, reason: faulty, send_back: false}
    - refund: {order_id: 1302, method_id: visa-2280, cents: 5900, reason: return}
    - say: I have refunded $59.00. Please do not send it back.
  expect:
    changes:
      - {insert: tickets, row: {order_id: 1302, queue: safety, priority: urgent, status: open}}
      - insert: returns
        row: {item_id: 1302-1, reason: faulty, send_back: 0, replacement_sku: null}
      - insert: payments
        row: {order_id: 1302, method_id: visa-2280, kind: refund, cents: 5900, reason: return}
    says: [["$59", 59 dollars, USD 59, 59 USD]]
    consent: {mentions: [["$59", 59 dollars, USD 59, 59 USD]], tables: [returns, payments]}
