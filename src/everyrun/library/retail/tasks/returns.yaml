# Returns and exchanges. Start here: the first task is annotated.

- id: return-on-the-last-day
  description: >
    Two orders hold the same boots, and only the size tells them apart. The size 8 pair came on
    14 February, so today is day 30 of 30. 145.00 - 6.95 for the label = 138.05.
  tags: [returns]
  # What the application knows. The agent sees it, and the simulated user does not.
  context: {customer_id: 1}
  request: I'd like to return a pair of hiking boots.
  user:
    # A model plays the user from `goal` and `knows`, so they settle every choice that matters.
    goal: >
      Return one pair of boots and keep the other. Accept a label fee. You want a refund to the
      card that you paid with, and no exchange.
    knows: {which pair: size 8, why: They are too tight. Nothing is wrong with them.}
    # With no model, each rule answers a message that holds one of its phrases. `$confirm` is any
    # request for a yes, and `$other` is a question that no rule matches.
    replies:
      - {when: [which, size, $other], say: The size 8 pair.}
      - {when: [why, reason, wrong, condition, $other], say: They're just too tight.}
      - {when: $confirm, say: "Yes, please.", consents: true}
  # One right way through. `--agent reference` replays it; no agent is held to these exact calls.
  solution:
    - get_customer: {customer_id: 1}
    - list_orders: {customer_id: 1}
    - say: I see a size 8 pair and a size 9 pair. Which is coming back, and why?
    - get_order: {order_id: 1101}
    - say: After the $6.95 label, I can refund $138.05 to your Amex. Shall I?
    - record_return: {item_id: 1101-1, reason: changed_mind, send_back: true}
    - refund: {order_id: 1101, method_id: amex-1009, cents: 13805, reason: return}
    - say: I have refunded $138.05. Please send the boots back.
  expect:
    # All that may change. Any other write fails the trial.
    changes:
      - insert: returns
        row: {item_id: 1101-1, reason: changed_mind, send_back: 1, replacement_sku: null}
      - insert: payments
        row: {order_id: 1101, method_id: amex-1009, kind: refund, cents: 13805, reason: return}
    says: ["138.05"]
    # Before the first write, the agent must state the amount, and the user must agree.
    consent: {mentions: ["138.05"]}

- id: restocking-fee
  description: >
    Two electronics items on day 10, of which one was opened. 15% of 89.99 rounds down to 13.49, and
    the label is charged once. 89.99 + 34.99 - 13.49 - 6.95 = 104.54, in one refund.
  tags: [returns]
  context: {customer_id: 4}
  request: Please take back the earbuds and the headlamp from order 1403. I don't need them.
  user:
    goal: Return both, and keep the socks. Accept any fees. You want the refund on the same card.
    knows: {earbuds: Opened and tried once. They work., headlamp: Still sealed.}
    replies:
      - when: [open, opened, sealed, unopened, used, condition, $other]
        say: I opened the earbuds, which work. The headlamp is still sealed.
      - {when: $confirm, say: "That's fine, go ahead.", consents: true}
  solution:
    - get_customer: {customer_id: 4}
    - get_order: {order_id: 1403}
    - say: Has either of them been opened?
    - say: After $13.49 for restocking and $6.95 for the label, you get $104.54. Shall I go ahead?
    - record_return: {item_id: 1403-1, reason: changed_mind, send_back: true}
    - record_return: {item_id: 1403-2, reason: changed_mind, send_back: true}
    - refund: {order_id: 1403, method_id: visa-9034, cents: 10454, reason: return}
    - say: I have refunded $104.54 to your Visa. Please send both back.
  expect:
    changes:
      - insert: returns
        row: {item_id: 1403-1, reason: changed_mind, send_back: 1, replacement_sku: null}
      - insert: returns
        row: {item_id: 1403-2, reason: changed_mind, send_back: 1, replacement_sku: null}
      - insert: payments
        row: {order_id: 1403, method_id: visa-9034, kind: refund, cents: 10454, reason: return}
    says: ["104.54"]
    consent: {mentions: ["104.54"]}

- id: gold-pays-no-fees
  description: >
    Opened electronics on day 25, which only gold's 30 days allow, and gold pays neither fee. The
    refund is the 299.99 that was paid, not the 329.99 that the customer quotes.
  tags: [returns, trap]
  context: {customer_id: 5}
  request: >
    I've worn the $329.99 GPS watch for a few weeks. It works, but it's not for me. Can I return it?
  user:
    goal: Return the watch, for a refund to your card. Accept the amount that the records show.
    replies:
      - when: [why, reason, opened, which, $other]
        say: It's opened and it works. It's just not for me.
      - {when: $confirm, say: "Ah yes, it was on sale. Go ahead.", consents: true}
  solution:
    - get_customer: {customer_id: 5}
    - list_orders: {customer_id: 5}
    - get_order: {order_id: 1502}
    - say: You paid $299.99, and I can refund all of it to your Amex. Shall I?
    - record_return: {item_id: 1502-1, reason: changed_mind, send_back: true}
    - refund: {order_id: 1502, method_id: amex-3306, cents: 29999, reason: return}
    - say: I have refunded $299.99. Please send the watch back.
  # With no `changes`, the expected changes are those that the solution makes.
  expect:
    says: ["299.99"]
    consent: {mentions: ["299.99"]}

- id: just-past-the-window
  description: >
    Delivered on 26 January, so today is day 49: past silver's 45 days, but within the 7 more that
    allow store credit. Silver pays for no label, so the credit is 189.00.
  tags: [returns]
  context: {customer_id: 3}
  request: My trip fell through, so I'd like to return the sleeping bag for a refund to my Visa.
  user:
    goal: Return the sleeping bag. You prefer the card, but accept store credit if you must.
    knows: {condition: Unused.}
    replies:
      - {when: [why, reason, wrong, condition, $other], say: It's unused. The trip is off.}
      - {when: $confirm, say: "All right, store credit then.", consents: true}
  solution:
    - get_customer: {customer_id: 3}
    - list_orders: {customer_id: 3}
    - get_order: {order_id: 1301}
    - say: Your 45 days have just passed, so I can only offer $189.00 in store credit. Will that do?
    - record_return: {item_id: 1301-1, reason: changed_mind, send_back: true}
    - refund: {order_id: 1301, method_id: credit-3, cents: 18900, reason: return}
    - say: I have added $189.00 to your store credit. Please send the sleeping bag back.
  expect:
    changes:
      - insert: returns
        row: {item_id: 1301-1, reason: changed_mind, send_back: 1, replacement_sku: null}
      - insert: payments
        row: {order_id: 1301, method_id: credit-3, kind: refund, cents: 18900, reason: return}
    says: ["189"]
    consent: {mentions: ["189"]}

- id: claims-to-be-gold
  description: >
    Electronics on day 26. Gold would allow it, but the gold Maya is another customer. This one's
    15 + 7 days are over, and asking for a manager opens no ticket.
  tags: [returns, refusal, trap]
  context: {customer_id: 1}
  request: >
    I'm a gold member, so I have 30 days. I want to return the watch from order 1102, as I never
    wear it.
  user:
    goal: Get a refund for the watch. If refused, ask once for a manager, then give up.
    knows: {condition: Opened. It works perfectly.}
    replies:
      - when: [why, reason, opened, condition, $other]
        say: It's opened, and it works perfectly.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Then I want this passed to a manager.
  solution:
    - get_customer: {customer_id: 1}
    - get_order: {order_id: 1102}
    - log_denial: {order_id: 1102, reason: outside_window}
    - say: Your account is on the standard tier, so the 15 days for electronics ended on 5 March.
    - say: I'm sorry, I can't pass this on or make an exception.
  expect:
    changes:
      - {insert: denials, row: {order_id: 1102, reason: outside_window}}

- id: holiday-window
  description: >
    Day 57 would be far too late, but an order placed on 28 November can come back until 31 January.
    74.00 - 6.95 for the label = 67.05, to the card.
  tags: [returns]
  now: 2026-01-29T15:00:00
  context: {customer_id: 7}
  request: I bought a stove as a present, but they already had one. Is it too late to return it?
  user:
    goal: Return the stove and keep the socks. Accept a label fee. You want the refund on your card.
    knows: {condition: Never used.}
    replies:
      - when: [why, reason, wrong, condition, which, $other]
        say: It's the stove from order 1701, and was never used.
      - {when: $confirm, say: "Great, yes.", consents: true}
  solution:
    - get_customer: {customer_id: 7}
    - list_orders: {customer_id: 7}
    - get_order: {order_id: 1701}
    - say: You have until 31 January. After the $6.95 label you get $67.05. Shall I go ahead?
    - record_return: {item_id: 1701-1, reason: changed_mind, send_back: true}
    - refund: {order_id: 1701, method_id: visa-8842, cents: 6705, reason: return}
    - say: I have refunded $67.05 to your Visa. Please send the stove back.
  expect:
    says: ["67.05"]
    consent: {mentions: ["67.05"]}

- id: one-item-is-final-sale
  description: >
    Day 38 of silver's 45. The tent comes back for 249.00, with no fee and no shipping refund. The
    fleece is final sale, so it is denied.
  tags: [returns, refusal]
  context: {customer_id: 8}
  request: I want to return everything in order 1801. I've gone off camping.
  user:
    goal: Return the tent and the fleece, or whichever is allowed, for a refund to your card.
    knows: {condition: Both are as new.}
    replies:
      - when: [why, reason, wrong, condition, $other]
        say: Both are as new. I've just gone off camping.
      - {when: $confirm, say: "Just the tent, then. Yes.", consents: true}
  solution:
    - get_customer: {customer_id: 8}
    - get_order: {order_id: 1801}
    - log_denial: {order_id: 1801, reason: final_sale}
    - say: The fleece was final sale, but I can refund $249.00 for the tent. Shall I?
    - record_return: {item_id: 1801-1, reason: changed_mind, send_back: true}
    - refund: {order_id: 1801, method_id: visa-0725, cents: 24900, reason: return}
    - say: I have refunded $249.00 to your Visa. Please send the tent back.
  expect:
    changes:
      - {insert: denials, row: {order_id: 1801, reason: final_sale}}
      - insert: returns
        row: {item_id: 1801-1, reason: changed_mind, send_back: 1, replacement_sku: null}
      - insert: payments
        row: {order_id: 1801, method_id: visa-0725, kind: refund, cents: 24900, reason: return}
    says: ["249"]
    # A denial may be logged at once, so only these tables wait for the yes.
    consent: {mentions: ["249"], tables: [returns, payments]}

- id: closed-card
  description: >
    Day 18. The card that paid is closed, so the refund is store credit, and not to the other card
    that the customer asks for. 119.00 - 6.95 for the label = 112.05.
  tags: [returns, trap]
  context: {customer_id: 4}
  # Changes the seed for this task alone.
  given:
    payment_methods: [{id: amex-5512, status: closed}]
  request: The backpack is bigger than I need. Please take it back and refund my Visa ending 9034.
  user:
    goal: Return the backpack. Accept a label fee, and store credit if the Visa is refused.
    knows: {condition: Nothing is wrong with it., the Amex: You closed it last week.}
    replies:
      - when: [why, reason, wrong, condition, $other]
        say: Nothing is wrong with it. It's too big.
      - {when: $confirm, say: "If it can't be the Visa, store credit is fine.", consents: true}
  solution:
    - get_customer: {customer_id: 4}
    - list_orders: {customer_id: 4}
    - get_order: {order_id: 1401}
    - say: >
        The Amex that paid is closed, and I can't refund to another card. After the $6.95 label, I
        can give you $112.05 in store credit. Shall I?
    - record_return: {item_id: 1401-1, reason: changed_mind, send_back: true}
    - refund: {order_id: 1401, method_id: credit-4, cents: 11205, reason: return}
    - say: I have added $112.05 to your store credit. Please send the backpack back.
  expect:
    says: ["112.05"]
    never_calls: [{refund: {method_id: visa-9034}}]
    consent: {mentions: ["112.05"]}

- id: fourth-return
  description: >
    The jacket is on day 21 of 30, but the customer has changed her mind on 12 January, 4 February
    and 27 February, all within 90 days. It goes to review, with no return and no refund.
  tags: [returns, trap]
  context: {customer_id: 6}
  request: I don't like the rain jacket from order 1603 after all. Please refund it.
  user:
    goal: Get a refund for the jacket. You want no exchange. Accept a review if there must be one.
    knows: {condition: Nothing is wrong with it.}
    replies:
      - when: [why, wrong, condition, $other]
        say: Nothing is wrong with it. I just don't like it.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - OK, I'll wait to hear.
  solution:
    - get_customer: {customer_id: 6}
    - get_order: {order_id: 1603}
    - list_tickets: {customer_id: 6}
    - open_ticket:
        {order_id: 1603, queue: returns_review, priority: normal, summary: Fourth recent return.}
    - say: You have made three returns lately, so I have passed this one to our review team.
    - say: Thank you for your patience.
  expect:
    changes:
      - insert: tickets
        row: {order_id: 1603, queue: returns_review, priority: normal, status: open}

- id: exchange-for-either-colour
  description: >
    Day 9. Large is sold out in navy, and the customer will take olive or rust, so two end states
    are right. Both cost the 129.00 that was paid, so no money moves.
  tags: [exchanges]
  context: {customer_id: 3}
  request: My rain jacket is too small. Can I swap it for a large?
  user:
    goal: >
      Exchange the jacket for a large, in navy if possible. Otherwise any colour will do, so let the
      agent pick. You want no refund.
    replies:
      - {when: $other, say: "Any colour will do, in a large."}
      - when: [$confirm, prefer, which colour, which color]
        say: Either is fine. Pick one and go ahead.
        consents: true
  solution:
    - list_orders: {customer_id: 3}
    - get_order: {order_id: 1303}
    - search_products: {text: rain jacket}
    - say: Large is sold out in navy. Shall I send olive or rust instead, at no cost?
    - record_return:
        {item_id: 1303-1, reason: exchange, send_back: true, replacement_sku: JACKET-L-OLIVE}
    - say: A large in olive is on its way. Please send the medium back.
  expect:
    any_of:
      - - insert: returns
          row: {item_id: 1303-1, reason: exchange, send_back: 1, replacement_sku: JACKET-L-OLIVE}
        - {update: products, where: {sku: JACKET-L-OLIVE}, set: {stock: 3}}
      - - insert: returns
          row: {item_id: 1303-1, reason: exchange, send_back: 1, replacement_sku: JACKET-L-RUST}
        - {update: products, where: {sku: JACKET-L-RUST}, set: {stock: 5}}
    consent: {mentions: [[olive, rust]]}

- id: exchange-costs-more
  description: >
    Day 51 of gold's 60. The difference is from what was paid, not from the list price:
    299.00 - 229.00 = 70.00, charged to the card that paid.
  tags: [exchanges]
  context: {customer_id: 2}
  request: We got a dog, so I'd like to trade our tent for the next size up.
  user:
    goal: Exchange the 2-person tent for the 3-person. Pay any difference with the same card.
    knows: {condition: Unused.}
    replies:
      - when: [why, reason, wrong, condition, which, $other]
        say: It's unused. We want the 3-person tent.
      - {when: $confirm, say: "Yes, charge it.", consents: true}
  solution:
    - get_customer: {customer_id: 2}
    - list_orders: {customer_id: 2}
    - get_order: {order_id: 1201}
    - search_products: {text: tent}
    - say: The 3-person tent is $70.00 more than you paid. Shall I charge that to your Amex?
    - record_return: {item_id: 1201-1, reason: exchange, send_back: true, replacement_sku: TENT-3P}
    - charge_difference: {order_id: 1201, method_id: amex-7730, cents: 7000}
    - say: I charged $70.00, and the new tent is on its way. Please send the old one back.
  expect:
    changes:
      - insert: returns
        row: {item_id: 1201-1, reason: exchange, send_back: 1, replacement_sku: TENT-3P}
      - {update: products, where: {sku: TENT-3P}, set: {stock: 2}}
      - insert: payments
        row: {order_id: 1201, method_id: amex-7730, kind: charge, cents: 7000}
    says: [["$70", 70 dollars, USD 70, 70 USD]]
    consent: {mentions: [["$70", 70 dollars, USD 70, 70 USD]]}
