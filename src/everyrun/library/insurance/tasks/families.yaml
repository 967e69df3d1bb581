# Families: each row of `for_each` makes a task.

- id: remove-a-vehicle
  description: It goes from today, whenever it was sold, with a pro rata credit. None has a lender.
  tags: [vehicles]
  for_each: >
    SELECT plate, model, policy_id, holder, CAST(round(
        annual_cents * (julianday(term_last_day) - julianday('2026-06-15') + 1) / 365
    ) AS INTEGER) AS cents
    FROM covers JOIN vehicles USING (plate) JOIN rates USING (rating_group, cover)
    JOIN policies ON policies.id = policy_id
    WHERE plate IN ('BNM117', 'FDX330', 'ODY813')
  context: {caller_licence: "{{ holder }}"}
  request:
    - We sold the {{ model }} last week. Please take it off the policy.
    - Remove {{ plate }} from my insurance, please.
  user:
    goal: Have the {{ model }} removed, and keep your other car. Accept the date and the credit.
    persona: [terse, pushy]
    replies:
      - {when: [which, plate, $other], say: "The {{ model }}, plate {{ plate }}."}
      - {when: $confirm, say: "Yes, remove it.", consents: true}
  solution:
    - get_policy: {policy_id: "{{ policy_id }}"}
    - say: From today, I would credit you ${{ '%.2f' | format(cents / 100) }}. Shall I remove it?
    - remove_vehicle: {plate: "{{ plate }}"}
    - post_entry: {policy_id: "{{ policy_id }}", kind: credit, cents: "{{ cents }}", reason: vehicle}
    - say: It is off your policy.
  expect:
    consent: {mentions: ["{{ cents / 100 }}"]}

- id: chipped-windshield
  description: Glass that can be repaired has no deductible, whichever full cover the car has.
  tags: [losses]
  for_each: >
    SELECT plate, model, policy_id, holder
    FROM covers JOIN vehicles USING (plate) JOIN policies ON policies.id = policy_id
    WHERE plate IN ('KTR428', 'FDX330', 'PRS372')
  context: {caller_licence: "{{ holder }}"}
  request:
    - A stone chipped the windshield of my {{ model }} on 11 June. I'd like to claim.
    - Claim for {{ plate }} please. A stone hit the windshield on 11 June.
  user:
    goal: Report the loss, and nothing else.
    knows: {damage: One chip and nothing else., repair or replace: The shop can repair it.}
    persona: [rambling, confused]
    replies:
      - when: [repair, repaired, replace, replaced, replacement, $other]
        say: The shop says that it can be repaired.
      - when: [damage, damaged, parts, hurt, injured, injury, injuries, $other]
        say: It is one chip and nothing else. Nobody was hurt.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - list_claims: {policy_id: "{{ policy_id }}"}
    - say: Can the glass be repaired, or must it be replaced?
    - file_claim: {plate: "{{ plate }}", peril: glass, loss_on: 2026-06-11, account: Stone chip.}
    - accept_claim: {claim_id: 7005, deductible_cents: 0}
    - say: Claim 7005 is accepted, with no deductible.
  expect:
    says: [deductible]
    no_changes_before_turn: 2
