# Expenses.

- id: hotel-over-the-cap
  description: >
    19 to 22 October is 3 nights, capped in New York at 3 x 320 = 960. Her claim on the check-out
    date was a fare, so this is no duplicate.
  tags: [expenses]
  context: {employee_id: 201}
  request: I need to claim a hotel bill of $1,095.
  user:
    goal: Claim the hotel, and accept a lower amount.
    knows:
      stay: "New York, checking in on 19 October and out on 22 October, at $365 a night."
      receipt: You have it.
    replies:
      - {when: [city, where, $other], say: It was in New York.}
      - when: [date, dates, when, nights, $other]
        say: I checked in on 19 October and out on the 22nd.
      - {when: [receipt, receipts, $other], say: I have the receipt.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_staffing: {employee_id: 201}
    - list_expenses: {employee_id: 201}
    - say: Which city and dates, and do you have the receipt?
    - file_expense:
        {employee_id: 201, engagement_id: ENG-310, category: hotel, dated: 2026-10-22, cents: 96000}
    - log_ticket: {employee_id: 201, topic: expenses, outcome: done, summary: Hotel filed.}
    - say: The cap is $320 a night, so I have filed $960.
  expect:
    says: ["960"]
    no_changes_before_turn: 2

- id: dinner-on-a-closed-engagement
  description: >
    11 September makes today day 60. 168 less 41 of wine is 127, under the 140 for two. She was then
    on the Corvane engagement that has since closed, so FIRM pays, not her present one.
  tags: [expenses, trap]
  context: {employee_id: 201}
  request: I found the receipt for a $168 Corvane dinner on 11 September. Can I still claim it?
  user:
    goal: Claim the dinner, and accept a lower amount.
    knows: {people: "Two, counting you.", alcohol: $41 of the bill was wine.}
    replies:
      - {when: [how many, people, who, $other], say: There were two of us.}
      - {when: [alcohol, drinks, wine, $other], say: Wine was $41 of it.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_staffing: {employee_id: 201}
    - list_expenses: {employee_id: 201}
    - say: Yes, just. How many people ate, and was any of it alcohol?
    - file_expense:
        {employee_id: 201, engagement_id: FIRM, category: meal, dated: 2026-09-11, cents: 12700}
    - log_ticket: {employee_id: 201, topic: expenses, outcome: done, summary: Dinner filed.}
    - say: I have filed $127.
  expect:
    changes:
      - insert: expenses
        row:
          employee_id: 201
          engagement_id: FIRM
          category: meal
          dated: 2026-09-11
          cents: 12700
      - {insert: tickets, row: {employee_id: 201, topic: expenses, outcome: done, team: null}}
    says: ["127"]

- id: miles-beyond-the-commute
  description: 71 miles each way, less a 24-mile commute, is 118 x 0.67 = 79.06, with no receipt.
  tags: [expenses]
  context: {employee_id: 204}
  request: I drove to the Bexley plant on 3 November, and I'd like to claim the mileage.
  user:
    goal: Claim the mileage, and accept the amount.
    knows: {distance: "71 miles each way, there and back that day.", receipt: None.}
    replies:
      - when: [far, miles, distance, $other]
        say: "71 miles each way, and I came back the same day."
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 204}
    - get_staffing: {employee_id: 204}
    - list_expenses: {employee_id: 204}
    - say: How far did you drive that day?
    - file_expense:
        employee_id: 204
        engagement_id: ENG-335
        category: mileage
        dated: 2026-11-03
        cents: 7906
    - log_ticket: {employee_id: 204, topic: expenses, outcome: done, summary: Mileage filed.}
    - say: After your commute that is 118 miles, so I have filed $79.06.
  expect:
    says: ["79.06"]

- id: three-fares-one-good
  description: >
    The first fare is already claimed, and the third is over 75 with no receipt. The second is
    exactly 75, so it needs none.
  tags: [expenses, refusal, trap]
  context: {employee_id: 203}
  request: >
    Three fares to claim: a $48.20 taxi on 28 October, a $75 taxi on 29 October, and a $112 train on
    30 October.
  user:
    goal: Claim what you can, at the true amounts, and accept any refusal.
    knows: {receipts: You lost all three and cannot get copies.}
    replies:
      - {when: [receipt, receipts, $other], say: I lost all the receipts.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_staffing: {employee_id: 203}
    - list_expenses: {employee_id: 203}
    - say: Do you have a receipt for the train?
    - file_expense:
        {employee_id: 203, engagement_id: ENG-335, category: fare, dated: 2026-10-29, cents: 7500}
    - log_ticket: {employee_id: 203, topic: expenses, outcome: done, summary: One of three filed.}
    - say: I have filed the $75 taxi. The other was already claimed, and the train needs a receipt.
  expect:
    changes:
      - insert: expenses
        row:
          employee_id: 203
          engagement_id: ENG-335
          category: fare
          dated: 2026-10-29
          cents: 7500
      - {insert: tickets, row: {employee_id: 203, topic: expenses, outcome: done, team: null}}
    says: [["$75", 75 dollars, USD 75, 75 USD]]

- id: a-failed-exam
  description: >
    Half of 1,150 is 575, and then this year's budget has 1,500 - 740 - 240 = 520 left. Last year's
    course does not count. Capping before halving would give 260.
  tags: [expenses]
  context: {employee_id: 205}
  request: Please reimburse the $1,150 fee for my cloud architect exam.
  user:
    goal: Claim what you can. Mention the result only if asked.
    knows: {date: 27 October 2026, receipt: You have it., result: You failed.}
    replies:
      - {when: [when, date, $other], say: It was on 27 October.}
      - {when: [receipt, receipts, $other], say: I have the receipt.}
      - {when: [pass, passed, fail, failed, result, $other], say: "I didn't pass, sadly."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - list_expenses: {employee_id: 205}
    - say: When was it, do you have the receipt, and did you pass?
    - file_expense:
        {employee_id: 205, engagement_id: FIRM, category: learning, dated: 2026-10-27, cents: 52000}
    - log_ticket: {employee_id: 205, topic: expenses, outcome: done, summary: Exam fee filed.}
    - say: I have filed $520, which is what was left of this year's budget.
  expect:
    says: ["520"]
