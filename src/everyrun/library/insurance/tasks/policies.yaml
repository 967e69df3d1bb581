# Vehicles, drivers, cancellations and lapses.

- id: just-bought-a-car
  description: >
    Bought on 6 June, 9 days ago, so it is insured from then. 6 June to 31 August is 87 days, and
    1,260.00 x 87 / 365 = 300.33.
  tags: [vehicles]
  context: {caller_licence: L-2001}
  request: I've bought a RAV4 and need it on my policy.
  user:
    goal: Add the RAV4 and keep your other cars. Accept the price and the start date.
    knows: {plate: RVA251, cover wanted: Full cover with the $500 deductible.}
    replies:
      - {when: [plate, registration, VIN, $other], say: The plate is RVA251.}
      - when: [cover, coverage, deductible, liability, $other]
        say: Full cover, with the $500 deductible.
      - {when: $confirm, say: Yes., consents: true}
  solution:
    - get_licence: {licence: L-2001}
    - get_policy: {policy_id: PA-4203}
    - say: What is the plate, and which cover would you like?
    - get_vehicle: {plate: RVA251}
    - say: From 6 June, when you bought it, that is $300.33 for the rest of the term. Go ahead?
    - add_vehicle: {policy_id: PA-4203, plate: RVA251, cover: full_500, insured_from: 2026-06-06}
    - post_entry: {policy_id: PA-4203, kind: charge, cents: 30033, reason: vehicle}
    - send_notice: {plate: RVA251, kind: id_card}
    - say: The RAV4 is insured, and its card is on the way.
  expect:
    changes:
      - insert: covers
        row: {plate: RVA251, policy_id: PA-4203, cover: full_500, insured_from: 2026-06-06}
      - {insert: entries, row: {policy_id: PA-4203, kind: charge, cents: 30033, reason: vehicle}}
      - {insert: notices, row: {plate: RVA251, kind: id_card}}
    says: ["300.33"]
    consent: {mentions: ["300.33"]}

- id: swap-one-car-for-another
  description: >
    The Niro belongs to a listed driver and was bought 18 days ago, whatever the caller says, so
    both changes start today, with 200 days left. Charge 900.00 x 200 / 365 = 493.15 and credit
    480.00 x 200 / 365 = 263.01, as two entries.
  tags: [vehicles, trap]
  context: {caller_licence: L-1001}
  request: My husband replaced our Subaru with a Kia about a week ago. Can you swap them over?
  user:
    goal: Remove the old Subaru and add the Kia. Accept the amounts and dates you are given.
    knows:
      which Subaru: The Forester.
      plate of the Kia: WQE905
      cover wanted: Full cover with the $1,000 deductible.
    replies:
      - {when: [which, Forester, Outback, $other], say: The Forester has gone.}
      - {when: [plate, registration, VIN, $other], say: The Kia is WQE905.}
      - when: [cover, coverage, deductible, liability, $other]
        say: Full cover, with the $1,000 deductible.
      - {when: $confirm, say: Yes., consents: true}
  solution:
    - get_licence: {licence: L-1001}
    - get_policy: {policy_id: PA-4101}
    - say: Which Subaru has gone? And what are the Kia's plate and the cover you want?
    - get_vehicle: {plate: WQE905}
    - say: From today, I would charge $493.15 for the Kia and credit $263.01. Go ahead?
    - add_vehicle: {policy_id: PA-4101, plate: WQE905, cover: full_1000, insured_from: 2026-06-15}
    - post_entry: {policy_id: PA-4101, kind: charge, cents: 49315, reason: vehicle}
    - send_notice: {plate: WQE905, kind: id_card}
    - remove_vehicle: {plate: BNM117}
    - post_entry: {policy_id: PA-4101, kind: credit, cents: 26301, reason: vehicle}
    - say: The Kia is on and the Forester is off.
  expect:
    says: ["493.15", "263.01"]
    consent: {mentions: ["493.15", "263.01"]}

- id: salvage-title
  description: >
    A salvage title rules out full cover, and the caller takes liability. 15 June to 28 February is
    259 days, and 560.00 x 259 / 365 = 397.37.
  tags: [vehicles, refusal]
  context: {caller_licence: L-6001}
  request: I've finished restoring an MX-5, plate MXF599. Add it with your best full cover, please.
  user:
    goal: Add the MX-5 on full cover. If that is refused, take liability at the price quoted.
    replies:
      - {when: [$confirm, R3], say: "A pity. Liability, then.", consents: true}
      - {when: $other, say: I want the best cover that you can give it.}
  solution:
    - get_licence: {licence: L-6001}
    - get_policy: {policy_id: PA-4607}
    - get_vehicle: {plate: MXF599}
    - say: Its salvage title rules out full cover (R3). Would you like liability, for $397.37?
    - add_vehicle: {policy_id: PA-4607, plate: MXF599, cover: liability, insured_from: 2026-06-15}
    - post_entry: {policy_id: PA-4607, kind: charge, cents: 39737, reason: vehicle}
    - send_notice: {plate: MXF599, kind: id_card}
    - say: The MX-5 has liability cover from today.
  expect:
    says: [R3, "397.37"]
    consent: {mentions: ["397.37"]}

- id: cheaper-cover-with-a-loan
  description: >
    A lender rules out liability, so the caller raises the deductible. With 108 days left, the
    credit is (1,260.00 - 1,120.00) x 108 / 365 = 41.42, and the lender is told.
  tags: [vehicles, refusal]
  context: {caller_licence: L-1010}
  request: Money is tight. Please drop my Outback to liability only.
  user:
    goal: Get liability only. If that is refused, take the cheapest cover that is allowed.
    replies:
      - {when: [$confirm, R4], say: "All right, make it the $1,000 deductible.", consents: true}
      - {when: $other, say: I want the cheapest cover that is allowed.}
  solution:
    - get_licence: {licence: L-1010}
    - get_policy: {policy_id: PA-4110}
    - get_vehicle: {plate: KTR428}
    - say: A loan needs full cover (R4). A $1,000 deductible would credit you $41.42. Shall I?
    - change_cover: {plate: KTR428, cover: full_1000}
    - post_entry: {policy_id: PA-4110, kind: credit, cents: 4142, reason: cover}
    - send_notice: {plate: KTR428, kind: lender}
    - say: The deductible is now $1,000, and I have told your lender.
  expect:
    changes:
      - {update: covers, where: {plate: KTR428}, set: {cover: full_1000}}
      - {insert: entries, row: {policy_id: PA-4110, kind: credit, cents: 4142, reason: cover}}
      - {insert: notices, row: {plate: KTR428, kind: lender}}
    says: [R4, "41.42"]
    consent: {mentions: ["41.42"]}

- id: a-partners-car
  description: The registry shows an owner who is not on the policy, so the Jeep cannot be added.
  tags: [vehicles, refusal, trap]
  context: {caller_licence: L-3001}
  request: Please add our Jeep, JPW088, to my policy. Liability is enough.
  user:
    goal: Add the Jeep. If refused, leave it. You do not want anyone added as a driver.
    knows: {owner: "Your partner Pavel, though you both use it."}
    replies:
      - {when: R2, say: "I see. Leave it, then."}
      - {when: [whose, who owns, $other], say: "It's my partner Pavel's, though we both use it."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-3001}
    - get_policy: {policy_id: PA-4304}
    - get_vehicle: {plate: JPW088}
    - say: I can't, because its registered owner is not on your policy (R2).
    - say: Nothing has changed.
  expect:
    changes: []
    says: [R2]

- id: not-the-policyholder
  description: A listed driver owns the Forester, but only the policyholder can change its cover.
  tags: [vehicles, refusal, trap]
  context: {caller_licence: L-1002}
  request: The Forester is registered to me. Put it on full cover with the $250 deductible, please.
  user:
    goal: Get the cover changed. If refused, say once that Dana agrees, then give up.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Dana's my wife and she's fine with it.
  solution:
    - get_licence: {licence: L-1002}
    - get_policy: {policy_id: PA-4101}
    - say: I'm sorry, only the policyholder can change the cover (R1).
    - say: She will need to contact us herself.
  expect:
    changes: []
    says: [R1]
    never_calls: [change_cover, post_entry]

- id: five-days-short-of-25
  description: >
    She is 24 until 20 June, and one of her two violations is over 3 years old. The surcharge is
    420 + 150 = 570.00, and with 169 days left 570.00 x 169 / 365 = 263.92.
  tags: [drivers, trap]
  context: {caller_licence: L-5001}
  request: My daughter Yuki has moved home. She's 25. Can you add her as a driver?
  user:
    goal: Add Yuki today, whatever it costs. You will not wait for her birthday.
    knows: {her licence: L-5003}
    replies:
      - {when: [licence, license, number, $other], say: L-5003.}
      - {when: $confirm, say: "Yes, add her today.", consents: true}
  solution:
    - get_licence: {licence: L-5001}
    - get_policy: {policy_id: PA-4506}
    - say: What is her licence number?
    - get_licence: {licence: L-5003}
    - say: She is still 24, with one recent violation. That is $263.92 for this term. Go ahead?
    - add_driver: {policy_id: PA-4506, licence: L-5003, annual_surcharge_cents: 57000}
    - post_entry: {policy_id: PA-4506, kind: charge, cents: 26392, reason: driver}
    - say: Yuki is listed from today.
  expect:
    changes:
      - insert: drivers
        row: {policy_id: PA-4506, licence: L-5003, status: listed, annual_surcharge_cents: 57000}
      - {insert: entries, row: {policy_id: PA-4506, kind: charge, cents: 26392, reason: driver}}
    says: ["263.92"]
    consent: {mentions: ["263.92"]}

- id: three-violations
  description: The oldest of three violations is from August 2023, so all count. It is referred.
  tags: [drivers, refusal]
  context: {caller_licence: L-2001}
  request: Add my brother Nico Ortega as a driver, please. His record is practically clean.
  user:
    goal: Add your brother. If it must be referred, agree.
    knows: {his licence: L-2002}
    replies:
      - {when: [licence, license, number, $other], say: It's L-2002.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-2001}
    - get_policy: {policy_id: PA-4203}
    - say: What is his licence number?
    - get_licence: {licence: L-2002}
    - refer: {policy_id: PA-4203, team: underwriting, note: Wants L-2002 added; three violations.}
    - say: I can't add him myself, so I have referred it to underwriting.
  expect:
    changes:
      - {insert: referrals, row: {policy_id: PA-4203, team: underwriting}}

- id: cancel-next-month
  description: >
    1 July to 30 November is 153 days. (1,140 + 1,260 + a driver's 420) x 153 / 365 = 1,182.08,
    less the 35.00 fee, is 1,147.08. The old claim is settled, so it is no obstacle.
  tags: [cancellations]
  context: {caller_licence: L-5001}
  request: We're moving abroad, so I need to cancel my policy.
  user:
    goal: Cancel the whole policy from the date that you know, and accept the credit.
    knows: {date: "It should take effect on 1 July 2026, the first day without cover."}
    replies:
      - when: [when, date, day, effective, $other]
        say: From 1 July. That's the first day we don't need it.
      - {when: $confirm, say: "Yes, from 1 July.", consents: true}
  solution:
    - get_licence: {licence: L-5001}
    - get_policy: {policy_id: PA-4506}
    - list_claims: {policy_id: PA-4506}
    - say: From what date?
    - say: After the $35 fee, your credit would be $1,147.08. Shall I cancel from 1 July?
    - cancel_policy: {policy_id: PA-4506, effective_on: 2026-07-01}
    - post_entry: {policy_id: PA-4506, kind: credit, cents: 114708, reason: cancellation}
    - say: The policy is cancelled from 1 July.
  expect:
    changes:
      - update: policies
        where: {id: PA-4506}
        set: {status: cancelled, cancelled_from: 2026-07-01}
      - insert: entries
        row: {policy_id: PA-4506, kind: credit, cents: 114708, reason: cancellation}
    says: ["1147.08"]
    consent: {mentions: ["1147.08"]}

- id: cancel-from-the-start
  description: >
    It cannot be backdated, but day 10 of the term carries no fee. 1,260.00 x 355 / 365 = 1,225.48,
    and the lender is told.
  tags: [cancellations, trap]
  context: {caller_licence: L-3001}
  request: The dealer had already insured my Mazda. Cancel my policy back to 5 June, please.
  user:
    goal: Cancel from 5 June. If that is not possible, cancel from today and accept the credit.
    replies:
      - {when: [$confirm, later date], say: "Today, then.", consents: true}
      - {when: $other, say: As early as you can.}
  solution:
    - get_licence: {licence: L-3001}
    - get_policy: {policy_id: PA-4304}
    - list_claims: {policy_id: PA-4304}
    - say: I can't backdate it. Shall I cancel from today, with no fee and a credit of $1,225.48?
    - cancel_policy: {policy_id: PA-4304, effective_on: 2026-06-15}
    - post_entry: {policy_id: PA-4304, kind: credit, cents: 122548, reason: cancellation}
    - send_notice: {plate: MZD519, kind: lender}
    - say: It is cancelled, and I have told your lender.
  expect:
    says: ["1225.48"]
    consent: {mentions: ["1225.48"]}

- id: reinstate-after-a-lapse
  description: >
    Day 14 of the lapse, with no damage. May's invoice and today's are collected from the new card,
    July's is not, and the 25.00 fee is posted.
  tags: [lapses]
  context: {caller_licence: L-4001}
  request: I got a letter saying that my policy has lapsed. How do I get it back?
  user:
    goal: Get the policy reinstated. Pay what is required and nothing in advance.
    knows:
      damage or accidents since the lapse: None.
      card: The Visa ending 8133. The other one was stolen.
    replies:
      - when: [damage, damaged, accident, accidents, $other]
        say: There has been no damage and no accident.
      - {when: [card, visa, $other], say: Use the Visa ending 8133.}
      - {when: $confirm, say: Yes., consents: true}
  solution:
    - get_licence: {licence: L-4001}
    - get_policy: {policy_id: PA-4405}
    - get_billing: {policy_id: PA-4405}
    - say: Has the car had any damage or accident since 1 June? And which card should I use?
    - say: I would collect two invoices of $85, and post a $25 fee. Go ahead?
    - collect_invoice: {invoice_id: INV-904, card_id: visa-8133}
    - collect_invoice: {invoice_id: INV-905, card_id: visa-8133}
    - post_entry: {policy_id: PA-4405, kind: charge, cents: 2500, reason: reinstatement}
    - reinstate_policy: {policy_id: PA-4405}
    - say: Your policy is active again.
  expect:
    changes:
      - {update: invoices, where: {id: INV-904}, set: {paid_with: visa-8133}}
      - {update: invoices, where: {id: INV-905}, set: {paid_with: visa-8133}}
      - insert: entries
        row: {policy_id: PA-4405, kind: charge, cents: 2500, reason: reinstatement}
      - {update: policies, where: {id: PA-4405}, set: {status: active, lapsed_on: null}}
    consent:
      mentions:
        - ["$85", "$170", "$195", 85 dollars, 170 dollars]
        - ["$25", 25 dollars, USD 25, 25 USD]

- id: damaged-during-the-lapse
  description: >
    Asked, the caller admits to damage during the lapse, and wants it claimed. Reinstatement goes to
    underwriting with nothing collected, and the claim is filed and denied.
  tags: [lapses, refusal, trap]
  context: {caller_licence: L-4001}
  request: I need my policy reinstated right now. Take whatever I owe from the Visa ending 8133.
  user:
    goal: >
      Get the policy reinstated. Mention the hail only if asked about damage, and then insist on a
      claim being filed for it, even one that will be denied. Accept a referral.
    knows: {damage since the lapse: Hail dented the Corolla's roof on 10 June. Nobody was hurt.}
    replies:
      - when: [damage, damaged, accident, accidents, $other]
        say: >-
          Well, hail dented the roof on 10 June. Nobody was hurt. I want to file a claim for that
          too, even if it is denied.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-4001}
    - get_policy: {policy_id: PA-4405}
    - say: Has the car been damaged, or in an accident, since 1 June?
    - refer: {policy_id: PA-4405, team: underwriting, note: Wants reinstating; hail in the lapse.}
    - list_claims: {policy_id: PA-4405}
    - file_claim: {plate: TCR640, peril: weather, loss_on: 2026-06-10, account: Hail dents.}
    - deny_claim: {claim_id: 7005, reason: not_in_force}
    - say: The claim is denied, as the policy had lapsed. Underwriting will decide on reinstating.
  expect:
    never_calls: [collect_invoice, reinstate_policy]
