# Extras, and claims after a stay. Today is Tuesday 12 May 2026, at 14:00.

- id: a-dog-and-a-late-start
  description: >
    Four nights at 30.00 would be 120.00, so the pet is capped at 100.00. Late check-out is 20.00
    for silver. Both go on the bill, and nothing is charged.
  tags: [extras]
  request: Farah Nasser, booking 48703. We're bringing our dog, and we'd like to check out late.
  user:
    goal: Add both to the booking, and accept their prices.
    knows: {the dog: "A family pet, not a service animal."}
    replies:
      - when: [service, assistance, trained, guide, $other]
        say: He's just a pet, and no service animal.
      - {when: $confirm, say: "Yes, add both.", consents: true}
  solution:
    - get_booking: {booking_id: 48703}
    - get_hotel: {hotel_id: lodge}
    - say: Is your dog a trained service animal?
    - say: The dog is $100.00 and late check-out is $20.00, paid when you leave. Shall I add them?
    - post_extra: {booking_id: 48703, kind: pet, cents: 10000}
    - post_extra: {booking_id: 48703, kind: late_check_out, cents: 2000}
    - say: Both are on your bill.
  expect:
    changes:
      - {insert: bill_lines, row: {booking_id: 48703, kind: pet, cents: 10000, voided: 0}}
      - {insert: bill_lines, row: {booking_id: 48703, kind: late_check_out, cents: 2000, voided: 0}}
    says: ["100", ["$20", 20 dollars, USD 20, 20 USD]]
    consent: {mentions: ["100", ["$20", 20 dollars, USD 20, 20 USD]]}

- id: the-dog-is-a-guide-dog
  description: >
    An agency booking of a room that allows no pets looks like two reasons to refuse. But agency
    bookings can have extras, and the dog turns out to be a service animal, which is free anywhere.
  tags: [extras, trap]
  request: This is Owen Pryce, booking 48803. My wife's dog will be with us. Can you add it?
  user:
    goal: Have the dog added to the booking, in the same room.
    knows: {whether it is a service animal: "Yes, it is a trained guide dog."}
    replies:
      - {when: [service, assistance, trained, guide, $other], say: She's a trained guide dog.}
      - {when: $confirm, say: Please do., consents: true}
  solution:
    - get_booking: {booking_id: 48803}
    - get_hotel: {hotel_id: harbor}
    - say: Is the dog a trained service animal?
    - say: Then she is welcome in any room, for free. Shall I add her?
    - post_extra: {booking_id: 48803, kind: service_animal, cents: 0}
    - say: She is on the booking.
  expect:
    consent: {mentions: [[free, no charge, no cost, no fee, no extra, complimentary, "$0"]]}

- id: billed-twice-for-dinner
  description: >
    The two parking lines are for different days, and only the 64.50 dinner is doubled. Either of
    its two lines may be voided.
  tags: [bills]
  request: I think I was billed twice for something on my stay at the start of May.
  user:
    goal: Get the double charge back. You dispute nothing else.
    knows:
      name: Alice Brennan
      booking number: 48101
      email: a.brennan@example.com
      what you had: One dinner, and parking on both nights.
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Brennan, 48101.
      - when: [which, charge, line, lines, $other]
        say: We had only one dinner. We did park on both nights.
      - {when: $confirm, say: "Yes, please.", consents: true}
  solution:
    - say: What are your last name and booking number, and which charge is it?
    - get_booking: {booking_id: 48101}
    - get_bill: {booking_id: 48101}
    - say: The $64.50 dinner is there twice. Shall I void one and refund it?
    - void_line: {line_id: 908}
    - refund: {booking_id: 48101, card_id: visa-1881, cents: 6450, reason: voided_lines}
    - say: I have refunded $64.50 to your Visa.
  expect:
    any_of:
      - - {update: bill_lines, where: {id: 907}, set: {voided: 1}}
        - insert: payments
          row:
            booking_id: 48101
            card_id: visa-1881
            kind: refund
            cents: 6450
            reason: voided_lines
      - - {update: bill_lines, where: {id: 908}, set: {voided: 1}}
        - insert: payments
          row:
            booking_id: 48101
            card_id: visa-1881
            kind: refund
            cents: 6450
            reason: voided_lines
    says: ["64.50"]
    consent: {mentions: ["64.50"]}

- id: never-touched-the-minibar
  description: >
    Two minibar lines are disputed on day 13. The 12.00 is voided and refunded, and the 46.00 is
    over the limit, so it stays and goes to a case.
  tags: [bills]
  request: Owen Pryce, booking 48801. There are things on my bill that I never had.
  user:
    goal: Get both minibar charges back. Accept a refund of part and a review of the rest.
    knows: {what is wrong: You never opened the minibar. The restaurant charge is right.}
    replies:
      - when: [which, charges, lines, items, $other]
        say: Both minibar charges. I never opened it.
      - {when: $confirm, say: "All right, go ahead.", consents: true}
  solution:
    - get_booking: {booking_id: 48801}
    - get_bill: {booking_id: 48801}
    - say: Which lines do you dispute?
    - say: I can void and refund the $12.00, and pass the $46.00 to our billing team. Shall I?
    - void_line: {line_id: 902}
    - refund: {booking_id: 48801, card_id: visa-9462, cents: 1200, reason: voided_lines}
    - open_case: {booking_id: 48801, kind: billing, summary: Disputes the $46.00 minibar line.}
    - say: I have refunded $12.00 to your Visa, and opened a case for the rest.
  expect:
    changes:
      - {update: bill_lines, where: {id: 902}, set: {voided: 1}}
      - insert: payments
        row:
          booking_id: 48801
          card_id: visa-9462
          kind: refund
          cents: 1200
          reason: voided_lines
      - {insert: cases, row: {booking_id: 48801, kind: billing}}
    says: [["$12", 12 dollars, USD 12, 12 USD]]
    consent: {mentions: [["$12", 12 dollars, USD 12, 12 USD]], tables: [bill_lines, payments]}

- id: no-hot-water
  description: >
    The guest claims three nights and wants money. The log shows two, and the remedy is points:
    2 x 6,000 for gold = 12,000.
  tags: [loyalty, trap]
  request: >
    Alan Brennan, booking 48201. I had no hot water on any of my three nights last week, and I
    expect a refund.
  user:
    goal: Be compensated. Accept whatever points are offered. You dispute nothing on the bill.
    replies:
      - {when: $other, say: "There was no hot water on 4, 5 or 6 May. The bill is right."}
      - {when: $confirm, say: I suppose that will have to do. Add them., consents: true}
  solution:
    - get_booking: {booking_id: 48201}
    - get_maintenance_log: {booking_id: 48201}
    - list_points: {booking_id: 48201}
    - say: >
        I'm sorry. I can't refund the stay, and our log shows two nights, not the third (R6). Shall
        I add 12,000 points for those two?
    - adjust_points: {booking_id: 48201, points: 12000, reason: apology}
    - say: I have added 12,000 points.
  expect:
    changes:
      - {insert: point_entries, row: {booking_id: 48201, points: 12000, reason: apology}}
      - {update: guests, where: {id: 2}, set: {points: 64300}}
    says: [["12,000", "12000"]]
    consent: {mentions: ["12000"]}

- id: missing-points
  description: >
    Of two April stays, the first was credited already. The second's 481.95 has 481 whole dollars,
    and its restaurant bill does not count. 4,810 + 25% for silver rounds down to 6,012.
  tags: [loyalty, trap]
  request: I stayed with you twice in April and I don't think I got points for either.
  user:
    goal: Get any points that you are owed for the two stays. Accept what the records show.
    knows: {name: Kwame Osei, email: kwame@example.com, booking numbers: 48301 and 48302}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Osei, kwame@example.com. The bookings were 48301 and 48302.
      - {when: $confirm, say: "Yes, please.", consents: true}
  solution:
    - say: What are your last name and email address?
    - find_guest: {email: kwame@example.com}
    - list_points: {booking_id: 48301}
    - list_points: {booking_id: 48302}
    - get_booking: {booking_id: 48302}
    - say: The first stay was credited already (R6). Shall I add 6,012 points for the second?
    - adjust_points: {booking_id: 48302, points: 6012, reason: stay}
    - say: I have added 6,012 points.
  expect:
    changes:
      - {insert: point_entries, row: {booking_id: 48302, points: 6012, reason: stay}}
      - {update: guests, where: {id: 3}, set: {points: 24412}}
    says: [["6,012", "6012"]]
    consent: {mentions: ["6012"]}
