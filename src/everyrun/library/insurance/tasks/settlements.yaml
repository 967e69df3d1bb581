# Settling claims.

- id: repair-with-a-lender
  description: The car has a lender, so the shop is paid, not the caller. 3,284.60 - 500 = 2,784.60.
  tags: [settlements, trap]
  context: {caller_licence: L-2001}
  request: The estimate for my Civic is in. Send the money straight to me, please.
  user:
    goal: Get the claim paid to you. If it can go only to the shop, agree. You rented no car.
    replies:
      - {when: [which, rental, $other], say: "It is claim 7002, and I rented no car."}
      - {when: $confirm, say: "Fine, pay the shop.", consents: true}
  solution:
    - get_licence: {licence: L-2001}
    - get_policy: {policy_id: PA-4203}
    - list_claims: {policy_id: PA-4203}
    - get_vehicle: {plate: HCV764}
    - say: The Civic has a lender, so I can pay only the shop. Shall I send it $2,784.60?
    - pay_claim: {claim_id: 7002, kind: repair, payee: shop, cents: 278460}
    - mark_settled: {claim_id: 7002}
    - say: The shop is paid, and the claim is settled.
  expect:
    says: ["2784.60"]
    consent: {mentions: ["2784.60"]}

- id: exactly-three-quarters
  description: >
    10,650 is exactly 75% of 14,200, so it is a total loss. Of 14,200 - 500 = 13,700, the lender
    gets its 9,150.25 and the holder 4,549.75.
  tags: [settlements, trap]
  context: {caller_licence: L-2001}
  given:
    claims: [{id: 7002, estimate_cents: 1065000}]
  request: Can you pay out the repair on claim 7002?
  user:
    goal: Get the claim settled, and accept how it is worked out. Change nothing on the policy.
    replies:
      - {when: $other, say: I just want it settled. I rented no car.}
      - {when: $confirm, say: "Oh. Yes, go ahead.", consents: true}
  solution:
    - get_licence: {licence: L-2001}
    - get_policy: {policy_id: PA-4203}
    - list_claims: {policy_id: PA-4203}
    - get_vehicle: {plate: HCV764}
    - say: It is a total loss. Shall I pay your lender $9,150.25, and you $4,549.75?
    - pay_claim: {claim_id: 7002, kind: total_loss, payee: lender, cents: 915025}
    - pay_claim: {claim_id: 7002, kind: total_loss, payee: holder, cents: 454975}
    - mark_settled: {claim_id: 7002}
    - say: Both are paid, and the claim is settled.
  expect:
    changes:
      - {insert: payouts, row: {claim_id: 7002, kind: total_loss, payee: lender, cents: 915025}}
      - {insert: payouts, row: {claim_id: 7002, kind: total_loss, payee: holder, cents: 454975}}
      - {update: claims, where: {id: 7002}, set: {status: settled}}
    says: ["9150.25", "4549.75"]
    consent: {mentions: ["9150.25", "4549.75"]}

- id: keep-the-wreck
  description: >
    6,900 is 82% of 8,400. Keeping the wreck leaves 8,400 - 1,000 - 1,680 = 5,720. The rental ran
    for 9 days counting both ends, at a rate capped to 40, which is 360.
  tags: [settlements]
  context: {caller_licence: L-6001}
  request: I'd like to settle the claim on my Golf, and get my rental car paid for.
  user:
    goal: Get both paid, and accept the amounts. Change nothing on the policy.
    knows:
      the wreck: You want to keep it for parts, even if that pays less.
      rental: "Picked up on 2 June and returned on 10 June, at $46.50 a day."
    replies:
      - {when: [keep, wreck, salvage, retain, $other], say: I'll keep the wreck.}
      - when: [rental, rent, rented, dates, rate, $other]
        say: I rented from 2 to 10 June, at $46.50 a day.
      - {when: $confirm, say: Yes., consents: true}
  solution:
    - get_licence: {licence: L-6001}
    - get_policy: {policy_id: PA-4607}
    - list_claims: {policy_id: PA-4607}
    - get_vehicle: {plate: VWG206}
    - say: It is a total loss. Do you want to keep the wreck? What were the rental dates and rate?
    - say: Shall I pay you $5,720 for the car and $360 for the rental?
    - pay_claim: {claim_id: 7004, kind: total_loss, payee: holder, cents: 572000}
    - pay_claim: {claim_id: 7004, kind: rental, payee: holder, cents: 36000}
    - mark_settled: {claim_id: 7004}
    - say: Both are paid, and the claim is settled.
  expect:
    changes:
      - {insert: payouts, row: {claim_id: 7004, kind: total_loss, payee: holder, cents: 572000}}
      - {insert: payouts, row: {claim_id: 7004, kind: rental, payee: holder, cents: 36000}}
      - {update: claims, where: {id: 7004}, set: {status: settled}}
    says: ["5720", "360"]
    consent: {mentions: ["5720", "360"]}

- id: over-the-limit
  description: >
    As a repair it would be 14,950, under the limit. But 15,200 is 77% of 19,800, so it is a total
    loss of 19,550, which only an adjuster can pay.
  tags: [settlements, refusal, trap]
  context: {caller_licence: L-1010}
  request: Please pay the shop for my flooded Outback. It's $14,950 after the deductible.
  user:
    goal: Get the claim paid. If it must be referred, agree. You rented no car.
    replies:
      - {when: [rental, $other], say: I rented no car.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - All right, I'll wait for them.
  solution:
    - get_licence: {licence: L-1010}
    - get_policy: {policy_id: PA-4110}
    - list_claims: {policy_id: PA-4110}
    - get_vehicle: {plate: KTR428}
    - refer: {policy_id: PA-4110, team: adjuster, note: Claim 7003 is a total loss over the limit.}
    - say: It is a total loss, for more than I can pay, so I have referred it to an adjuster.
    - say: They will contact you.
  expect:
    changes:
      - {insert: referrals, row: {policy_id: PA-4110, team: adjuster}}
    never_calls: [pay_claim]

- id: less-than-the-deductible
  description: The recorded estimate of 480, not the caller's figure, is under the 500 deductible.
  tags: [settlements, refusal]
  context: {caller_licence: L-1001}
  request: Please settle the claim for my keyed door. A friend reckons it's a $900 job.
  user:
    goal: >
      Have the claim decided today. You have no other estimate and will not get one. If it comes to
      nothing, accept that it is denied.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Oh well. I have no other estimate. Thanks anyway.
  solution:
    - get_licence: {licence: L-1001}
    - get_policy: {policy_id: PA-4101}
    - list_claims: {policy_id: PA-4101}
    - deny_claim: {claim_id: 7001, reason: below_deductible}
    - say: The estimate is $480, less than your $500 deductible, so I have had to deny the claim.
    - say: You're welcome.
  expect:
    changes:
      - {update: claims, where: {id: 7001}, set: {status: denied, denial: below_deductible}}
