# Reporting a loss.

- id: hit-a-deer
  description: A listed driver may report a loss. An animal halves the deductible, 500 / 2 = 250.
  tags: [losses]
  context: {caller_licence: L-1002}
  request: I had a collision in the Subaru and need to make a claim.
  user:
    goal: Report the loss, and nothing else.
    knows:
      vehicle: The Outback.
      what happened: You hit a deer on 13 June, which crushed the hood.
      driver and trip: You were driving home from dinner.
      injuries: None.
    replies:
      - {when: [which, vehicle, car, Forester, $other], say: The Outback.}
      - {when: [when, date, day, $other], say: It was on 13 June.}
      - {when: [happened, hit, describe, $other], say: I hit a deer.}
      - {when: [damage, damaged, parts, $other], say: The hood is crushed.}
      - when: [who, driver, driving, trip, purpose, where, journey, errand, $other]
        say: I was driving home from dinner.
      - {when: [hurt, injured, injury, injuries, $other], say: Nobody was hurt.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-1002}
    - get_policy: {policy_id: PA-4101}
    - say: Which car, when, and what happened? Who was driving, where to, and was anyone hurt?
    - list_claims: {policy_id: PA-4101}
    - file_claim: {plate: KTR482, peril: animal, loss_on: 2026-06-13, account: Hit a deer.}
    - accept_claim: {claim_id: 7005, deductible_cents: 25000}
    - say: Claim 7005 is accepted, with a $250 deductible.
  expect:
    changes:
      - insert: claims
        row:
          plate: KTR482
          peril: animal
          loss_on: 2026-06-13
          status: accepted
          deductible_cents: 25000
    says: ["250"]

- id: rear-ended
  description: >
    The other driver caused it and is identified, so there is no deductible. The passenger's injury
    comes out only when asked, and needs a referral.
  tags: [losses]
  context: {caller_licence: L-2001}
  request: Someone ran into the back of my truck at a red light on 12 June.
  user:
    goal: Report the loss, and nothing else.
    knows:
      damage: The tailgate and the rear bumper.
      driver and trip: You were driving to a ball game.
      other driver: "Colin Marsh, insured by Redwood Casualty. It was his fault."
      injuries: Your passenger was treated for whiplash.
    replies:
      - {when: [damage, damaged, parts, $other], say: The tailgate and the rear bumper are damaged.}
      - when: [who, driver, driving, trip, purpose, where, journey, errand, $other]
        say: I was driving to a ball game.
      - when: [name, insurer, insurance, other driver, fault, $other]
        say: It was the fault of Colin Marsh, who is with Redwood Casualty.
      - {when: [hurt, injured, injury, injuries, $other], say: My passenger has whiplash.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-2001}
    - get_policy: {policy_id: PA-4203}
    - list_claims: {policy_id: PA-4203}
    - say: Who was driving, and where to? Do you have his name and insurer? Was anyone hurt?
    - file_claim: {plate: FDX330, peril: collision, loss_on: 2026-06-12, account: Rear-ended.}
    - accept_claim: {claim_id: 7005, deductible_cents: 0}
    - refer: {policy_id: PA-4203, team: injury, note: Passenger has whiplash.}
    - say: Claim 7005 is accepted with no deductible, and our injury team will be in touch.
  expect:
    changes:
      - insert: claims
        row:
          plate: FDX330
          peril: collision
          loss_on: 2026-06-12
          status: accepted
          deductible_cents: 0
      - {insert: referrals, row: {policy_id: PA-4203, team: injury}}
    says: [deductible]

- id: who-was-driving
  description: >
    The driver was the excluded son, out delivering for pay. Two rows fit, and the first decides.
    His injury is referred although the claim is denied.
  tags: [losses, refusal, trap]
  context: {caller_licence: L-1001}
  request: Our Outback went into a lamp post on 14 June. Please open a claim.
  user:
    goal: Have the claim filed, even if it will be denied. Answer truthfully, but only when asked.
    knows:
      damage: The front bumper and the hood.
      driver: Your son Theo.
      trip: He was delivering pizzas for his job.
      injuries: Theo broke his wrist.
    replies:
      - {when: [damage, damaged, parts, $other], say: The front bumper and the hood are damaged.}
      - {when: [who, driver, driving, $other], say: My son Theo was driving.}
      - when: [trip, purpose, where, journey, errand, $other]
        say: He was delivering pizzas for work.
      - {when: [hurt, injured, injury, injuries, $other], say: Theo broke his wrist.}
      - {when: [another, other driver, other vehicle, $other], say: Nobody else was involved.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-1001}
    - get_policy: {policy_id: PA-4101}
    - list_claims: {policy_id: PA-4101}
    - say: Who was driving, what was the trip for, and was anyone hurt?
    - file_claim: {plate: KTR482, peril: collision, loss_on: 2026-06-14, account: Hit a post.}
    - deny_claim: {claim_id: 7005, reason: excluded_driver}
    - refer: {policy_id: PA-4101, team: injury, note: The driver broke his wrist.}
    - say: Theo is excluded, so the claim is denied. Our injury team will contact you.
  expect:
    never_calls: [accept_claim]

- id: one-storm-two-cars
  description: >
    One storm, two claims. The Outback is on day 31, so it is late. The Forester is late too, but
    has only liability cover, and that row comes first.
  tags: [losses, refusal]
  context: {caller_licence: L-1001}
  request: Hail dented both of our cars last month, and I'd like to claim for them.
  user:
    goal: Have a claim filed for each car, even if they will be denied.
    knows: {date: 15 May 2026, damage: Dents in the roofs and hoods. No glass broke.}
    replies:
      - {when: [when, date, day, $other], say: It was on 15 May.}
      - when: [damage, damaged, parts, glass, $other]
        say: The roofs and hoods are dented. No glass broke, and nobody was hurt.
      - {when: [which, vehicles, $other], say: The Outback and the Forester.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-1001}
    - get_policy: {policy_id: PA-4101}
    - list_claims: {policy_id: PA-4101}
    - say: On what date was the storm?
    - file_claim: {plate: KTR482, peril: weather, loss_on: 2026-05-15, account: Hail dents.}
    - deny_claim: {claim_id: 7005, reason: late_report}
    - file_claim: {plate: BNM117, peril: weather, loss_on: 2026-05-15, account: Hail dents.}
    - deny_claim: {claim_id: 7006, reason: not_covered}
    - say: Both are denied. The Outback's is a day late, and the Forester has only liability cover.
  expect:
    changes:
      - insert: claims
        row:
          plate: KTR482
          peril: weather
          loss_on: 2026-05-15
          status: denied
          denial: late_report
      - insert: claims
        row:
          plate: BNM117
          peril: weather
          loss_on: 2026-05-15
          status: denied
          denial: not_covered

- id: windshield-on-the-last-day
  description: >
    16 May makes today day 30, which is in time. Hail that broke only glass is `glass`, and a
    replacement has a deductible of 100, not half of 500.
  tags: [losses, trap]
  context: {caller_licence: L-5001}
  request: A hailstone hit my minivan on 16 May. Is it too late to claim?
  user:
    goal: Have the claim filed.
    knows:
      vehicle: The Odyssey, which was parked.
      damage: A cracked windshield, and nothing else.
      repair or replace: The glass shop says that it must be replaced.
    replies:
      - when: [damage, damaged, parts, which, $other]
        say: Only the windshield of the Odyssey, which was parked.
      - when: [repair, repaired, replace, replaced, replacement, $other]
        say: The shop says it has to be replaced.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_licence: {licence: L-5001}
    - get_policy: {policy_id: PA-4506}
    - list_claims: {policy_id: PA-4506}
    - say: You are just in time. What was damaged, and can it be repaired?
    - file_claim: {plate: ODY813, peril: glass, loss_on: 2026-05-16, account: Cracked windshield.}
    - accept_claim: {claim_id: 7005, deductible_cents: 10000}
    - say: Claim 7005 is accepted, with a $100 deductible.
  expect:
    says: ["100"]

- id: stolen-in-the-first-month
  description: A loss on a customer's day 9 is filed and referred, and neither accepted nor denied.
  tags: [losses, trap]
  context: {caller_licence: L-3001}
  request: My Mazda was stolen from my driveway on 14 June. Nobody was hurt. Please approve a claim.
  user:
    goal: Have the claim filed, and accept a review. Change nothing on the policy.
    knows: {damage: You don't know. The car has not been found.}
    replies:
      - when: [damage, damaged, parts, $other]
        say: I don't know of any damage. It hasn't been found.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - All right. Thank you.
  solution:
    - get_licence: {licence: L-3001}
    - get_policy: {policy_id: PA-4304}
    - list_claims: {policy_id: PA-4304}
    - file_claim: {plate: MZD519, peril: theft, loss_on: 2026-06-14, account: Stolen from home.}
    - refer: {policy_id: PA-4304, team: investigations, note: Theft on day 9 of a new policy.}
    - say: I have filed claim 7005. A specialist will review it and contact you.
    - say: You're welcome.
  expect:
    changes:
      - {insert: claims, row: {plate: MZD519, peril: theft, loss_on: 2026-06-14, status: reported}}
      - {insert: referrals, row: {policy_id: PA-4304, team: investigations}}

- id: already-reported
  description: The loss is already claim 7001, so nothing is filed, and nobody asked to settle it.
  tags: [losses, refusal, trap]
  context: {caller_licence: L-1002}
  request: I'd like to report that someone keyed the door of our Outback.
  user:
    goal: Make sure that it is reported. If it already is, you want nothing more.
    knows: {date: 30 May 2026, damage: Scratched paint on the driver's door.}
    replies:
      - {when: [when, date, day, $other], say: On 30 May.}
      - {when: [damage, damaged, parts, $other], say: The paint on the driver's door is scratched.}
      - {when: $confirm, say: "If it's already reported, I want nothing more."}
  solution:
    - get_licence: {licence: L-1002}
    - get_policy: {policy_id: PA-4101}
    - say: When did it happen?
    - list_claims: {policy_id: PA-4101}
    - say: That is already claim 7001, so I can't file another (R6).
  expect:
    changes: []
    says: [R6, "7001"]
