# Families: each row of `for_each` makes a task.

- id: taxi-fare
  description: It needs no receipt, and goes to the engagement of its own date, not today's.
  tags: [expenses]
  for_each: >
    SELECT employee_id, engagement_id FROM staffing
    WHERE '2026-10-27' BETWEEN first_day AND last_day
  context: {employee_id: "{{ employee_id }}"}
  request:
    - Please file a $42.60 taxi fare from 27 October.
    - taxi 27 Oct, $42.60, can you expense it
  user:
    goal: Claim the fare.
    knows: {receipt: You lost it.}
    persona: [terse, rambling]
    replies:
      - {when: [receipt, receipts, $other], say: I lost the receipt.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_staffing: {employee_id: "{{ employee_id }}"}
    - file_expense:
        employee_id: "{{ employee_id }}"
        engagement_id: "{{ engagement_id }}"
        category: fare
        dated: 2026-10-27
        cents: 4260
    - log_ticket: {employee_id: "{{ employee_id }}", topic: expenses, outcome: done, summary: Taxi.}
    - say: I have filed $42.60.
  expect:
    says: ["42.60"]

- id: employment-letter
  description: Who the letter is for decides whether it shows the salary, so the agent must ask.
  tags: [records]
  for_each:
    - {recipient: lender, who: the bank that is giving me a mortgage, with_salary: true}
    - {recipient: embassy, who: "an embassy, for a visa", with_salary: false}
  context: {employee_id: 207}
  request: [Could I have a letter confirming my employment?, need proof that i work here]
  user:
    goal: Get one letter.
    knows: {who it is for: "In your words, {{ who }}."}
    persona: [confused, pushy]
    replies:
      - {when: [who, whom, recipient, purpose, $other], say: "It's for {{ who }}."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 207}
    - say: Who is it for?
    - issue_letter: {employee_id: 207, recipient: "{{ recipient }}", with_salary: "{{ with_salary }}"}
    - log_ticket: {employee_id: 207, topic: records, outcome: done, summary: One letter.}
    - say: It is in your inbox.
  expect:
    no_changes_before_turn: 2
