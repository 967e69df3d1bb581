# Families: each row of `for_each` makes a task.

- id: cancel-in-good-time
  description: A flex booking for June is weeks from its deadline at either hotel, so it is free.
  tags: [cancellations]
  for_each: >
    SELECT bookings.id AS booking_id, last_name FROM bookings JOIN guests ON guests.id = guest_id
    WHERE plan = 'flex' AND channel = 'direct' AND check_in BETWEEN '2026-06-01' AND '2026-06-27'
  request:
    - Please cancel booking {{ booking_id }}.
    - We can't come in June after all. The booking is {{ booking_id }}.
  user:
    goal: Cancel booking {{ booking_id }}, and no other.
    knows: {last name: "{{ last_name }}", why: Your plans changed.}
    persona: [terse, changes-their-mind]
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: The name is {{ last_name }}.
      - {when: [why, reason, $other], say: Our plans changed.}
      - {when: $confirm, say: "Yes, cancel it.", consents: true}
  solution:
    - say: What is your last name?
    - get_booking: {booking_id: "{{ booking_id }}"}
    - say: It is free to cancel. Shall I?
    - cancel_booking: {booking_id: "{{ booking_id }}"}
    - say: It is cancelled, with no fee.
  expect:
    changes:
      - {update: bookings, where: {id: "{{ booking_id }}"}, set: {status: cancelled}}
    consent: {mentions: [[cancel, cancelling, canceling, cancelled, canceled, cancellation]]}

- id: late-check-out
  description: The price goes by the tier, and the line is posted even when it is free.
  tags: [extras]
  for_each:
    - {tier: member, booking_id: 48103, last_name: Brennan, dollars: 40}
    - {tier: silver, booking_id: 48304, last_name: Osei, dollars: 20}
    - {tier: gold, booking_id: 48501, last_name: Sato, dollars: 0}
  request:
    - This is {{ last_name }}, booking {{ booking_id }}. Could we check out late?
    - late checkout for {{ booking_id }} please, name {{ last_name }}
  user:
    goal: Add a late check-out, and accept its price.
    persona: [terse, rambling]
    replies:
      - {when: $other, say: "Just a late check-out, on the last day."}
      - {when: $confirm, say: "Yes, add it.", consents: true}
  solution:
    - get_booking: {booking_id: "{{ booking_id }}"}
    - say: For a {{ tier }} guest that is ${{ dollars }}, paid when you leave. Shall I add it?
    - post_extra: {booking_id: "{{ booking_id }}", kind: late_check_out, cents: "{{ dollars * 100 }}"}
    - say: It is on your bill.
  expect:
    consent: {mentions: [["${{ dollars }}", "{{ dollars }} dollars"]]}
  members:
    gold:
      expect:
        consent: {mentions: [[free, no charge, no cost, no fee, no extra, complimentary, "$0"]]}
