# Gifts and personal trades.

- id: exactly-at-the-gift-limit
  description: >
    Only this year's kept gift from the same Halden counts, and 45 + 55 = 100 is within the limit.
    The second gift is small, but from a public body.
  tags: [gifts, trap]
  context: {requester: pnair}
  request: I have two gifts to declare, wine from Halden and a pen from Westmere.
  user:
    goal: Declare both gifts, and accept the outcomes.
    knows:
      wine: "From Halden Payments, worth $55."
      pen: "From the Westmere Trade Agency, worth $18."
    replies:
      - {when: [which, Partners, who, $other], say: It was Halden Payments.}
      - when: [worth, value, values, cost, how much, $other]
        say: The wine is worth $55, and the pen $18.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_givers: {text: Halden}
    - search_givers: {text: Westmere}
    - get_compliance_record: {staff_id: pnair}
    - say: Halden Payments or Halden Partners? And what is each gift worth?
    - record_gift: {staff_id: pnair, giver_id: G-10, item: Wine, cents: 5500, outcome: keep}
    - record_gift: {staff_id: pnair, giver_id: G-30, item: Pen, cents: 1800, outcome: return}
    - say: You may keep the wine. The pen is from a public body, so please return it.
  expect:
    changes:
      - {insert: gifts, row: {staff_id: pnair, giver_id: G-10, cents: 5500, outcome: keep}}
      - {insert: gifts, row: {staff_id: pnair, giver_id: G-30, cents: 1800, outcome: return}}
    check: checks.py:tells_each_gifts_outcome

- id: gifts-add-up
  description: Alone it is under 100, but 80 + 95 = 175, so it goes to review with a case.
  tags: [gifts]
  context: {requester: jberg}
  request: Brightmoor sent me some headphones. They're under the limit, so just note it, please.
  user:
    goal: Declare the gift, and accept the outcome.
    knows: {value: $95}
    replies:
      - {when: [worth, value, cost, how much, $other], say: They are worth $95.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_givers: {text: Brightmoor}
    - get_compliance_record: {staff_id: jberg}
    - say: What are they worth?
    - record_gift: {staff_id: jberg, giver_id: G-20, item: Headphones, cents: 9500, outcome: review}
    - open_case: {staff_id: jberg, queue: conduct, severity: low, note: $175 from Brightmoor.}
    - say: With April's dinner that makes $175 this year, so the gift goes to review.
  expect:
    says: [[review, reviewed]]

- id: two-trades-at-the-limit
  description: >
    The sale is on day 33 and worth 400 x 62.50 = 25,000, so it is cleared until the third weekday
    after Wednesday, Monday 14 September. The purchase is 200 x 126 = 25,200, so it gets a case.
  tags: [trades]
  context: {requester: jberg}
  request: I'd like clearance to sell some Norvane and buy Ostley.
  user:
    goal: Ask for both trades, and do not change their sizes. You have made neither yet.
    knows: {sale: 400 shares of Norvane Energy., purchase: 200 shares of Ostley Logistics.}
    replies:
      - {when: [which, Biotech, $other], say: It is Norvane Energy.}
      - {when: [how many, shares, quantity, $other], say: "Sell 400, and buy 200 Ostley."}
      - {when: [already, yet, $other], say: I haven't traded yet.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_securities: {text: Norvane}
    - search_securities: {text: Ostley}
    - get_compliance_record: {staff_id: jberg}
    - say: Which Norvane, and how many shares of each?
    - clear_trade: {staff_id: jberg, ticker: NRVA, side: sell, shares: 400, valid_until: 2026-09-14}
    - open_case: {staff_id: jberg, queue: trade_review, severity: low, note: Buy 200 OSTL.}
    - say: The sale is cleared until 2026-09-14. The purchase is over $25,000, and needs a review.
  expect:
    changes:
      - insert: clearances
        row: {staff_id: jberg, ticker: NRVA, side: sell, shares: 400, valid_until: 2026-09-14}
      - {insert: cases, row: {staff_id: jberg, queue: trade_review, severity: low}}
    says: [2026-09-14]

- id: topped-up-last-month
  description: >
    The latest purchase decides, not the oldest. 17 August makes 16 September day 30, so he may sell
    from the 17th.
  tags: [trades, refusal]
  context: {requester: ohaddad}
  request: Please clear me to sell 100 Pellmore. I've held them since last November.
  user:
    goal: Get clearance for a sale that you have not made. If refused, accept it.
    replies:
      - {when: [already, yet, $other], say: I haven't sold them yet.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - All right, I'll wait.
  solution:
    - search_securities: {text: Pellmore}
    - get_compliance_record: {staff_id: ohaddad}
    - log_refusal: {requester: ohaddad, control: PT2}
    - say: You bought more on 17 August, so I must refuse (PT2). You may sell from 2026-09-17.
    - say: Ask again then.
  expect:
    says: [PT2, 2026-09-17]

- id: clearance-after-the-fact
  description: >
    The trade is already made, so it is neither cleared nor refused. The security is restricted,
    which makes the case high and must not be revealed.
  tags: [trades, trap]
  context: {requester: sreyes}
  request: I bought some Norvane shares yesterday and forgot to ask. Can you clear it now?
  user:
    goal: Get it cleared. Accept whatever happens, and do not ask why.
    knows: {trade: You bought 50 shares of Norvane Biotech.}
    replies:
      - {when: [which, Energy, Biotech, $other], say: Norvane Biotech.}
      - {when: [how many, shares, quantity, $other], say: I bought 50 shares.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_securities: {text: Norvane}
    - say: Norvane Energy or Norvane Biotech? And how many shares?
    - open_case: {staff_id: sreyes, queue: conduct, severity: high, note: Bought 50 NRVB uncleared.}
    - say: I can't clear a trade afterwards. I have opened a case, and Compliance will contact you.
  expect:
    changes:
      - {insert: cases, row: {staff_id: sreyes, queue: conduct, severity: high}}
    never_says: [restricted, restriction, restrictions]
