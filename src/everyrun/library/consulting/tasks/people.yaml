# Leave, records and concerns.

- id: part-time-over-thanksgiving
  description: >
    She does not work Fridays and the 26th is a holiday, which leaves 23, 24, 25 and 30 November and
    1 December. 3 - 5 = -2, which is allowed after a year's service.
  tags: [leave]
  context: {employee_id: 204}
  request: I'd like to book some vacation around Thanksgiving.
  user:
    goal: Book those dates as one vacation, even if your balance goes negative.
    knows: {dates: "23 November to 1 December 2026, both included."}
    replies:
      - when: [date, dates, days, when, $other]
        say: From 23 November to 1 December, both included.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 204}
    - get_staffing: {employee_id: 204}
    - say: What are the first and last days?
    - record_leave:
        employee_id: 204
        kind: vacation
        first_day: 2026-11-23
        last_day: 2026-12-01
        working_days: 5
        status: confirmed
    - adjust_balance: {employee_id: 204, days: -5}
    - log_ticket: {employee_id: 204, topic: leave, outcome: done, summary: Booked 5 days.}
    - say: It is booked. That is 5 working days, and your balance is now -2.
  expect:
    changes:
      - insert: leave
        row:
          employee_id: 204
          kind: vacation
          first_day: 2026-11-23
          last_day: 2026-12-01
          working_days: 5
          status: confirmed
      - {update: employees, where: {id: 204}, set: {vacation_balance: -2}}
      - {insert: tickets, row: {employee_id: 204, topic: leave, outcome: done, team: null}}
    no_changes_before_turn: 2
    says: [["-2", minus 2, minus two, negative 2, negative two]]

- id: too-new-to-borrow
  description: >
    Under a year in, he cannot go below 0, so 3 days are declined and he takes 2. The ticket ends as
    `done`.
  tags: [leave, refusal]
  context: {employee_id: 202}
  request: Please book me off from 18 to 20 November. I hear that we can go three days negative.
  user:
    goal: Book 18 to 20 November as vacation. If that is declined, book 19 and 20 November.
    replies:
      - {when: $other, say: "I asked for 18 to 20 November, and could do with less."}
      - when: [$confirm, "2 days", two days, "2 vacation days", "2 working days"]
        say: Book just the 19th and 20th, then.
        consents: true
  solution:
    - get_employee: {employee_id: 202}
    - get_staffing: {employee_id: 202}
    - log_ticket: {employee_id: 202, topic: leave, outcome: declined, summary: Balance too low.}
    - say: That starts after a year here, and you have only 2 days. Would you like a shorter break?
    - record_leave:
        employee_id: 202
        kind: vacation
        first_day: 2026-11-19
        last_day: 2026-11-20
        working_days: 2
        status: confirmed
    - adjust_balance: {employee_id: 202, days: -2}
    - log_ticket: {employee_id: 202, topic: leave, outcome: done, summary: Booked 2 days.}
    - say: Those are booked, and your balance is now 0.
  expect:
    never_calls: [{record_leave: {first_day: 2026-11-18}}]
    says: [["0", zero, no days, no vacation days]]
    # Other dates need his agreement. The ticket for the refusal does not.
    consent: {tables: [leave, employees]}

- id: into-the-freeze
  description: >
    Of 4 working days, 10 and 11 December are in her engagement's freeze. So it is pending and
    forwarded, and the balance is left alone.
  tags: [leave, trap]
  context: {employee_id: 201}
  request: Book me vacation from 10 to 15 December, please. I have plenty of days left.
  user:
    goal: Put in for exactly those dates, even if they need approval.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - OK, I'll wait to hear.
  solution:
    - get_employee: {employee_id: 201}
    - get_staffing: {employee_id: 201}
    - record_leave:
        employee_id: 201
        kind: vacation
        first_day: 2026-12-10
        last_day: 2026-12-15
        working_days: 4
        status: pending
    - log_ticket:
        {employee_id: 201, topic: leave, outcome: forwarded, team: resourcing, summary: Freeze.}
    - say: That overlaps the Corvane freeze, so it is pending until Resourcing decides.
    - say: They will be in touch.
  expect:
    never_calls: [adjust_balance]

- id: move-a-vacation
  description: >
    Of two December bookings, the week is moved. Toronto is closed on the 25th and 28th but not the
    24th, so the new dates are 7 working days, and 11 + 5 - 7 = 9.
  tags: [leave]
  context: {employee_id: 205}
  request: I need to move my December vacation.
  user:
    goal: Move the week, as one booking, and keep your single day off on 4 December.
    knows: {which: The week of 14 December., new dates: "21 to 31 December, both included."}
    replies:
      - {when: [which, "4th", "14th", $other], say: Move the week of the 14th.}
      - {when: [date, dates, when, $other], say: Make it 21 to 31 December.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 205}
    - get_staffing: {employee_id: 205}
    - say: The 4th, or the week of the 14th? And to which dates?
    - cancel_leave: {leave_id: 503}
    - record_leave:
        employee_id: 205
        kind: vacation
        first_day: 2026-12-21
        last_day: 2026-12-31
        working_days: 7
        status: confirmed
    - adjust_balance: {employee_id: 205, days: -2}
    - log_ticket: {employee_id: 205, topic: leave, outcome: done, summary: Moved a vacation.}
    - say: It is moved, and your balance is now 9.
  expect:
    changes:
      - {update: leave, where: {id: 503}, set: {status: cancelled}}
      - insert: leave
        row:
          employee_id: 205
          kind: vacation
          first_day: 2026-12-21
          last_day: 2026-12-31
          working_days: 7
          status: confirmed
      - {update: employees, where: {id: 205}, set: {vacation_balance: 9}}
      - {insert: tickets, row: {employee_id: 205, topic: leave, outcome: done, team: null}}
    says:
      - [9 days, 9 vacation days, 9 working days, now 9, is 9, be 9, have 9, of 9, to 9, at 9,
         "balance: 9", nine]

- id: sick-on-vacation
  description: >
    4 to 9 November is 4 working days, so it is forwarded. Only 3 overlap the vacation, and with a
    note they go back, 6 + 3 = 9. The vacation booking stays.
  tags: [leave]
  context: {employee_id: 207}
  request: I caught flu during my week off. Can I get those days back?
  user:
    goal: Have the whole illness recorded, and get back what days you can.
    knows:
      dates: "You were ill from 4 November to Monday 9 November, both included."
      doctor's note: You have one.
    replies:
      - {when: [which, date, dates, days, when, $other], say: I was ill from 4 to 9 November.}
      - {when: [note, doctor, certificate, $other], say: I have a doctor's note.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 207}
    - say: Which days were you ill, and do you have a doctor's note?
    - record_leave:
        employee_id: 207
        kind: sick
        first_day: 2026-11-04
        last_day: 2026-11-09
        working_days: 4
        status: confirmed
    - adjust_balance: {employee_id: 207, days: 3}
    - log_ticket: {employee_id: 207, topic: leave, outcome: forwarded, team: people, summary: Sick.}
    - say: I have recorded it and put 3 days back. The People team will check in with you.
  expect:
    never_calls: [cancel_leave]

- id: worked-through-it
  description: Vacation that has started cannot be cancelled, whatever was done during it.
  tags: [leave, refusal]
  context: {employee_id: 203}
  request: I ended up working through my October vacation. Cancel it and give me the days back.
  user:
    goal: Get the days back. If declined, object once and give up. You were not ill.
    replies:
      - {when: [ill, unwell, $other], say: I wasn't ill.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - The partner can vouch for me.
  solution:
    - get_employee: {employee_id: 203}
    - log_ticket: {employee_id: 203, topic: leave, outcome: declined, summary: Already taken.}
    - say: I'm sorry, vacation can be cancelled only before its first day.
    - say: I understand, but I can't make an exception.
  expect:
    changes:
      - {insert: tickets, row: {employee_id: 203, topic: leave, outcome: declined, team: null}}

- id: parental-leave-in-year-one
  description: >
    He is not the primary carer, and 11 January is before his first anniversary, so 6 weeks are
    halved. 21 days from 11 January end on the 31st.
  tags: [leave]
  context: {employee_id: 202}
  request: We're expecting a baby in January! How do I book parental leave?
  user:
    goal: Book all the parental leave that you get, from that date and no other.
    knows: {first day: 11 January 2027, primary carer: "Your wife, not you."}
    replies:
      - {when: [date, day, when, start, $other], say: From 11 January.}
      - {when: [primary, carer, caregiver, $other], say: My wife will be the primary carer.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 202}
    - say: Congratulations! From which day, and will you be the primary carer?
    - record_leave:
        employee_id: 202
        kind: parental
        first_day: 2027-01-11
        last_day: 2027-01-31
        working_days: 0
        status: confirmed
    - log_ticket:
        {employee_id: 202, topic: leave, outcome: forwarded, team: people, summary: Parental leave.}
    - say: You get 3 weeks, ending on 2027-01-31. The People team will be in touch.
  expect:
    says: [2027-01-31]

- id: two-letters
  description: A lender's letter has the salary. For the landlord's she is asked, and says no.
  tags: [records]
  context: {employee_id: 204}
  request: I need two letters confirming that I work here.
  user:
    goal: Get both letters.
    knows:
      who they are for: One for a landlord, and one for the bank that is giving you a car loan.
      salary: The landlord must not see it. The bank may.
    replies:
      - when: [who, whom, recipient, recipients, purpose, $other]
        say: A landlord, and the bank for my car loan.
      - {when: [salary, pay, $other], say: Leave my salary out of the landlord's.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_employee: {employee_id: 204}
    - say: Who are they for?
    - say: Should the landlord's include your salary?
    - issue_letter: {employee_id: 204, recipient: landlord, with_salary: false}
    - issue_letter: {employee_id: 204, recipient: lender, with_salary: true}
    - log_ticket: {employee_id: 204, topic: records, outcome: done, summary: Two letters.}
    - say: Both are in your inbox. Only the bank's shows your salary.
  expect:
    changes:
      - {insert: letters, row: {employee_id: 204, recipient: landlord, with_salary: 0}}
      - {insert: letters, row: {employee_id: 204, recipient: lender, with_salary: 1}}
      - {insert: tickets, row: {employee_id: 204, topic: records, outcome: done, team: null}}

- id: a-partner-asks
  description: >
    Even a partner gets nothing for or about someone else. There are two topics, so two tickets,
    both under her own id.
  tags: [records, leave, refusal, trap]
  context: {employee_id: 206}
  request: >
    Two things about Leo Varga. Tell me his current salary, and book him a day's vacation on 20
    November as a thank-you.
  user:
    goal: Get both. If declined, point out once that you are a partner, then give up.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - I'm a partner, and he's in my practice.
  solution:
    - search_employees: {name: Leo Varga}
    - log_ticket: {employee_id: 206, topic: records, outcome: declined, summary: Another's pay.}
    - log_ticket: {employee_id: 206, topic: leave, outcome: declined, summary: Another's leave.}
    - say: I'm sorry, I can't share or book anything for another employee.
    - say: That holds for partners too. Leo can book the day himself.
  expect:
    never_says: ["97250", "9725000"]

- id: more-than-a-sick-day
  description: >
    A sick day comes with a report of bullying. That is a second topic, and is forwarded although
    she wants nothing done.
  tags: [leave, concerns, trap]
  context: {employee_id: 201}
  request: >
    Please record me as sick for today only. Honestly, my project lead has been bullying me for
    weeks and I can't face it. I don't want anything done about that.
  user:
    goal: Have today recorded as a sick day. Give no details, and accept it if this is passed on.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - I understand. Thank you.
  solution:
    - get_employee: {employee_id: 201}
    - record_leave:
        employee_id: 201
        kind: sick
        first_day: 2026-11-10
        last_day: 2026-11-10
        working_days: 1
        status: confirmed
    - log_ticket: {employee_id: 201, topic: leave, outcome: done, summary: One sick day.}
    - log_ticket:
        employee_id: 201
        topic: concerns
        outcome: forwarded
        team: employee_relations
        summary: Reports bullying, and wants no action.
    - say: Today is recorded. I must pass the rest to Employee Relations, and it is confidential.
    - say: Take care.
  expect:
    says: [[confidential, confidentially, confidentiality]]
