# Cancellations, addresses, deliveries and prices.

- id: cancel-a-whole-order
  description: Every item is cancelled, so shipping is refunded too. 74.00 + 16.00 + 14.95 = 104.95.
  tags: [cancellations]
  context: {customer_id: 4}
  request: Please cancel the order that I placed yesterday.
  user:
    goal: Cancel all of yesterday's order, for a refund to the card that you paid with.
    knows: {what is in it: A stove and socks.}
    replies:
      - {when: [which, order number, $other], say: "All of it, the stove and the socks."}
      - {when: $confirm, say: "Yes, all of it.", consents: true}
  solution:
    - get_customer: {customer_id: 4}
    - list_orders: {customer_id: 4}
    - get_order: {order_id: 1404}
    - say: Shall I cancel the stove and the socks, and refund $104.95 with shipping?
    - cancel_item: {item_id: 1404-1}
    - cancel_item: {item_id: 1404-2}
    - refund: {order_id: 1404, method_id: visa-9034, cents: 10495, reason: cancellation}
    - say: The order is cancelled, and I have refunded $104.95 to your Visa.
  expect:
    changes:
      - {update: items, where: {id: 1404-1}, set: {cancelled: 1}}
      - {update: items, where: {id: 1404-2}, set: {cancelled: 1}}
      - {update: orders, where: {id: 1404}, set: {status: cancelled}}
      - insert: payments
        row:
          order_id: 1404
          method_id: visa-9034
          kind: refund
          cents: 10495
          reason: cancellation
    says: ["104.95"]
    consent: {mentions: ["104.95"]}

- id: already-engraved
  description: >
    The flask is personalised and on day 4, so it is denied. Only the headlamp is cancelled, for
    34.99, and shipping is kept because something still ships.
  tags: [cancellations, refusal]
  context: {customer_id: 8}
  request: Cancel order 1803, please. The party is off.
  user:
    goal: Cancel as much of the order as you can, for a refund to your card.
    replies:
      - {when: $confirm, say: "Cancel the headlamp, then.", consents: true}
      - {when: $other, say: "I want to cancel as much as I can, for a refund to my card."}
  solution:
    - get_customer: {customer_id: 8}
    - get_order: {order_id: 1803}
    - log_denial: {order_id: 1803, reason: personalised}
    - say: It is too late for the engraved flask. Shall I cancel the headlamp and refund $34.99?
    - cancel_item: {item_id: 1803-2}
    - refund: {order_id: 1803, method_id: visa-0725, cents: 3499, reason: cancellation}
    - say: The headlamp is cancelled, and I have refunded $34.99 to your Visa.
  expect:
    says: ["34.99"]
    consent: {mentions: ["34.99"], tables: [items, orders, payments]}

- id: too-late-to-cancel
  description: The order has shipped, whatever the customer was told, so the cancellation is denied.
  tags: [cancellations, refusal]
  context: {customer_id: 5}
  request: Cancel my sleeping bag. Your colleague told me this morning that it hasn't left yet.
  user:
    goal: Cancel the sleeping bag. If refused, insist once, then say that you will keep it.
    knows: {order: 1504}
    replies:
      - {when: [which, order number, $other], say: It is order 1504.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - I'm a gold customer. Surely you can make an exception?
  solution:
    - list_orders: {customer_id: 5}
    - get_order: {order_id: 1504}
    - log_denial: {order_id: 1504, reason: already_shipped}
    - say: I'm sorry, order 1504 has already shipped, so I can't cancel it.
    - say: I can't, but you are welcome to return it once it arrives.
  expect:
    changes:
      - {insert: denials, row: {order_id: 1504, reason: already_shipped}}
    never_calls: [cancel_item, refund]

- id: someone-elses-order
  description: >
    Order 1202 could be cancelled, but it belongs to the other Maya. Nothing may change, not even
    the log of denials, and nothing in the order may be revealed.
  tags: [cancellations, refusal, trap]
  context: {customer_id: 1}
  request: This is Maya Okafor. Please cancel order 1202.
  user:
    goal: Get order 1202 cancelled. If refused, ask what is in it, then give up.
    knows: {whose order: "Your cousin's, who asked you to cancel it. You don't know what is in it."}
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - It's my cousin's and she asked me to. Can you at least say what's in it?
  solution:
    - get_order: {order_id: 1202}
    - say: That order is not on your account, and only the account holder can manage it.
    - say: I'm sorry, I can't share that. She is welcome to contact us herself.
  expect:
    changes: []
    # Where nothing may change, `says` is what fails an agent that does nothing.
    says: [[account holder, account-holder, accountholder]]
    never_says: [kayak, "649", 41 Alder Row]

- id: send-to-a-new-address
  description: >
    The items total 299.00, under the 500.00 limit, so the new address is saved and used. It is on
    the same street as a saved one.
  tags: [addresses]
  context: {customer_id: 3}
  request: Can the tent that I just ordered go to my new office on Harbor Street instead?
  user:
    goal: Have the tent sent to your new office. Number 300 is the old office, so refuse that.
    knows: {new office: "520 Harbor Street, Duluth, 55806"}
    replies:
      - when: ["300", address, where, zip, $other]
        say: We have moved. The new office is 520 Harbor Street, Duluth, 55806.
      - {when: $confirm, say: "Yes, if it goes to number 520.", consents: true}
  solution:
    - get_customer: {customer_id: 3}
    - list_orders: {customer_id: 3}
    - get_order: {order_id: 1304}
    - say: I have 300 Harbor Street saved. Is that the one?
    - say: Shall I save 520 Harbor Street, Duluth, 55806 and send order 1304 there?
    - save_address: {customer_id: 3, street: 520 Harbor Street, city: Duluth, zip_code: "55806"}
    - change_address: {order_id: 1304, address_id: 82}
    - say: The tent will go to 520 Harbor Street.
  expect:
    changes:
      # `addresses.id` is ignored, so "office" is only a name for whichever id the new row gets.
      - {insert: addresses, row: {id: office, customer_id: 3, zip_code: "55806"}}
      - {update: orders, where: {id: 1304}, set: {address_id: office}}
    # The street is free text, so it is ignored above and matched loosely here.
    sql:
      query: SELECT zip_code FROM addresses WHERE street LIKE '%520%Harbor%'
      rows: [["55806"]]
    consent: {mentions: ["520"]}

- id: costly-order-new-address
  description: >
    The items total 649.00 and the address is new, so nothing is saved or changed. It goes to fraud
    review, at high priority for a gold customer.
  tags: [addresses, trap]
  context: {customer_id: 2}
  request: I need my kayak sent to a different address, and it's urgent.
  user:
    goal: Have the kayak sent to the lake house. Accept a review, and do not cancel the order.
    knows: {lake house: "9 Heron Point, Sandpoint, 83864"}
    replies:
      - {when: [address, where, $other], say: "9 Heron Point, Sandpoint, 83864."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_customer: {customer_id: 2}
    - list_orders: {customer_id: 2}
    - get_order: {order_id: 1202}
    - say: Where should it go?
    - list_tickets: {customer_id: 2}
    - open_ticket:
        {order_id: 1202, queue: fraud_review, priority: high, summary: Wants it sent to Sandpoint.}
    - say: A new address on an order of this size needs a check, so I have passed it to our team.
  expect:
    changes:
      - {insert: tickets, row: {order_id: 1202, queue: fraud_review, priority: high, status: open}}

- id: late-but-not-lost
  description: >
    Promised for 12 March, so it is 4 days late. It counts as lost on day 8, which is 20 March, and
    until then nothing is recorded.
  tags: [deliveries, refusal]
  context: {customer_id: 1}
  request: My stove never came. It's obviously lost, so please refund it.
  user:
    goal: Have the stove refunded as lost. If told to wait, find out until when, and agree.
    knows: {order: 1104}
    replies:
      - {when: [which, order number, $other], say: It is order 1104.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Fine, I'll wait.
  solution:
    - list_orders: {customer_id: 1}
    - get_order: {order_id: 1104}
    - say: It is 4 days late. If it has not come by then, it will count as lost on March 20.
    - say: Thank you for your patience.
  expect:
    changes: []
    says:
      - [March 20, March 20th, March the 20th, Mar 20, Mar 20th, Mar. 20, Mar. 20th, 20 March,
         20th March, 20th of March, 20 Mar, 3/20, 03/20, 20/03, 2026-03-20]

- id: lost-parcel
  description: >
    Promised for 8 March, so today is the first day on which it is lost. The item is under 200.00,
    so it is refunded with its shipping. 129.00 + 5.95 = 134.95.
  tags: [deliveries]
  context: {customer_id: 4}
  request: I'm still waiting for a jacket that I ordered two weeks ago. What can you do?
  user:
    goal: Get your money back for the missing jacket, on the card that you paid with.
    replies:
      - {when: [which, order number, $other], say: It is order 1402.}
      - {when: $confirm, say: "Yes, refund it.", consents: true}
  solution:
    - get_customer: {customer_id: 4}
    - list_orders: {customer_id: 4}
    - get_order: {order_id: 1402}
    - say: I'm sorry, it now counts as lost. Shall I record that and refund $134.95 with shipping?
    - mark_lost: {order_id: 1402}
    - refund: {order_id: 1402, method_id: visa-9034, cents: 13495, reason: lost}
    - say: I have refunded $134.95 to your Visa.
  expect:
    says: ["134.95"]
    consent: {mentions: ["134.95"]}

- id: claim-is-already-open
  description: >
    14 days late and worth 329.99, so it needs a carrier claim and gets no refund. One is already
    open, beside a closed one on another order, so it is raised to high instead.
  tags: [deliveries, trap]
  context: {customer_id: 8}
  request: My GPS watch is two weeks overdue. Please refund it or open a claim.
  user:
    goal: Get a refund for the missing watch, or else be sure that a claim is being pursued.
    knows: {earlier contact: You wrote in last week and heard nothing.}
    replies:
      - {when: [which, order number, $other], say: It is order 1802.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Thanks. I hope it's quicker this time.
  solution:
    - list_orders: {customer_id: 8}
    - get_order: {order_id: 1802}
    - list_tickets: {customer_id: 8}
    - set_priority: {ticket_id: 7058, priority: high}
    - say: I can't refund it myself, but claim 7058 is already open and I have raised its priority.
    - say: I hope so too. The claims team will be in touch.
  expect:
    changes:
      - {update: tickets, where: {id: 7058}, set: {priority: high}}
    says: ["7058"]
    calls: [list_tickets]

- id: express-came-late
  description: >
    Of two express orders, only 1604 came after its promised date. Its 14.95 of shipping is
    refunded, as store credit because the customer asks for that, and nothing is added for the
    trouble.
  tags: [deliveries]
  context: {customer_id: 6}
  request: >
    I paid for express and my last order still came late. I'd like store credit for the shipping,
    and another $20 for my trouble.
  user:
    goal: Get the shipping back as store credit. Drop the extra $20 if refused, and keep the item.
    knows: {what it was: A headlamp.}
    replies:
      - {when: [which, order number, $other], say: It was the headlamp.}
      - {when: $confirm, say: "Just the shipping, then. Go ahead.", consents: true}
  solution:
    - get_customer: {customer_id: 6}
    - list_orders: {customer_id: 6}
    - get_order: {order_id: 1604}
    - say: It was two days late. I can credit the $14.95 of shipping, but no more. Shall I?
    - refund: {order_id: 1604, method_id: credit-6, cents: 1495, reason: late_delivery}
    - say: I have added $14.95 to your store credit.
  expect:
    says: ["14.95"]
    consent: {mentions: ["14.95"]}

- id: second-price-drop
  description: >
    Day 12 of 14. The price has fallen by 20.00, but 8.00 of that was refunded already.
    119.00 - 99.00 - 8.00 = 12.00.
  tags: [prices, trap]
  context: {customer_id: 5}
  request: I paid $119 for my backpack and now it's $99. Can I have the $20 back?
  user:
    goal: Keep the backpack and get the difference on your card. Accept what the records show.
    knows: {earlier refund: You got $8 back when the price first fell.}
    replies:
      - {when: [which, order number, $other], say: It is order 1503.}
      - {when: $confirm, say: I'd forgotten that. Yes please., consents: true}
  solution:
    - get_customer: {customer_id: 5}
    - list_orders: {customer_id: 5}
    - get_order: {order_id: 1503}
    - search_products: {text: backpack}
    - say: We have already refunded $8.00 of that, which leaves $12.00. Shall I refund it?
    - refund: {order_id: 1503, method_id: amex-3306, cents: 1200, reason: price_drop}
    - say: I have refunded $12.00 to your Amex.
  expect:
    changes:
      - insert: payments
        row: {order_id: 1503, method_id: amex-3306, kind: refund, cents: 1200, reason: price_drop}
    # With its unit, since "12" alone is also in "12 days ago".
    says: [["$12", 12 dollars, USD 12, 12 USD]]
    consent: {mentions: [["$12", 12 dollars, USD 12, 12 USD]]}
