# New bookings and changes. Today is Tuesday 12 May 2026, at 14:00.

- id: two-saver-rooms
  description: >
    Two bookings for a Thursday and a Friday, each prepaid by itself on the card that the guest
    picks. King: (189.00 + 229.00) less 15% = 355.30. Queen: (169.00 + 199.00) less 15% = 312.80.
  tags: [bookings]
  request: I'd like a king and a queen at the Harbor from 18 to 20 June, on the saver plan.
  user:
    goal: Book both rooms in your own name on the saver plan, and pay now. You want no extras.
    knows:
      name: Alan Brennan
      email: abrennan@example.com
      party: Two people in the king, and one in the queen.
      card: The Amex.
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Brennan, abrennan@example.com.
      - when: [how many, party, guests, people, $other]
        say: Two in the king and one in the queen.
      - {when: [card, visa, amex, $other], say: Use the Amex.}
      - {when: $confirm, say: "Yes, book both.", consents: true}
  solution:
    - say: What are your last name and email address, and how many will be in each room?
    - find_guest: {email: abrennan@example.com}
    - get_hotel: {hotel_id: harbor}
    - get_rates: {hotel_id: harbor, check_in: 2026-06-18, check_out: 2026-06-20}
    - say: The king is $355.30 and the queen $312.80, paid now. Shall I book, and on which card?
    - create_booking:
        guest_id: 2
        card_id: amex-4005
        room_type: harbor-king
        check_in: 2026-06-18
        check_out: 2026-06-20
        party: 2
        plan: saver
        total_cents: 35530
    - charge: {booking_id: 48805, card_id: amex-4005, cents: 35530, reason: prepayment}
    - create_booking:
        guest_id: 2
        card_id: amex-4005
        room_type: harbor-queen
        check_in: 2026-06-18
        check_out: 2026-06-20
        party: 1
        plan: saver
        total_cents: 31280
    - charge: {booking_id: 48806, card_id: amex-4005, cents: 31280, reason: prepayment}
    - say: The king is booking 48805 and the queen is 48806. Both are paid.
  expect:
    changes:
      # `bookings.id` is ignored, so "king" and "queen" are only names for the new rows' ids.
      - insert: bookings
        row:
          id: king
          guest_id: 2
          card_id: amex-4005
          room_type: harbor-king
          check_in: 2026-06-18
          check_out: 2026-06-20
          party: 2
          plan: saver
          total_cents: 35530
          status: confirmed
      - insert: bookings
        row:
          id: queen
          guest_id: 2
          card_id: amex-4005
          room_type: harbor-queen
          check_in: 2026-06-18
          check_out: 2026-06-20
          party: 1
          plan: saver
          total_cents: 31280
          status: confirmed
      - insert: payments
        row: {booking_id: king, card_id: amex-4005, kind: charge, cents: 35530, reason: prepayment}
      - insert: payments
        row: {booking_id: queen, card_id: amex-4005, kind: charge, cents: 31280, reason: prepayment}
    says: ["355.30", "312.80"]
    check: checks.py:states_new_booking_numbers
    consent: {mentions: ["355.30", "312.80"]}

- id: fifth-night-is-free
  description: >
    95,000 points look too few for five nights, but gold's fifth is free: 4 x 20,000 = 80,000.
  tags: [bookings, loyalty]
  request: Do I have enough points for a king room at the Lodge from 7 to 12 June?
  user:
    goal: Book those five nights with points, and pay no money. You want no extras.
    knows: {name: Hana Sato, email: hana@example.com, party: Two people., card: The Amex on file.}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Sato, hana@example.com.
      - {when: [how many, party, guests, people, $other], say: There are two of us.}
      - {when: $confirm, say: Lovely. Book it., consents: true}
  solution:
    - say: What are your last name and email address, and how many are staying?
    - find_guest: {email: hana@example.com}
    - get_hotel: {hotel_id: lodge}
    - get_rates: {hotel_id: lodge, check_in: 2026-06-07, check_out: 2026-06-12}
    - say: Yes. Your fifth night is free, so it is 80,000 points. Shall I book it?
    - create_booking:
        guest_id: 5
        card_id: amex-7716
        room_type: lodge-king
        check_in: 2026-06-07
        check_out: 2026-06-12
        party: 2
        plan: points
        total_cents: 0
    - adjust_points: {booking_id: 48805, points: -80000, reason: redemption}
    - say: Your booking is 48805, for 80,000 points.
  expect:
    says: [["80,000", "80000"]]
    sql: {query: SELECT points FROM guests WHERE id = 5, rows: [[15000]]}
    check: checks.py:states_new_booking_numbers
    consent: {mentions: ["80000"]}

- id: one-saturday-on-saver
  description: >
    Two rules stand in the way: a Lodge Saturday needs a second night, and 11 days is too soon for
    saver. The guest adds the Friday on flex. 279.00 + 279.00 = 558.00, with nothing charged now.
  tags: [bookings, trap]
  request: >
    I'm Lucia Ferraro, lucia@example.com. Please book a king at the Lodge for two, just for the
    night of Saturday 23 May, on the saver plan.
  user:
    goal: >
      Stay at the Lodge that Saturday. If you must take two nights, add the Friday and not the
      Sunday. If saver is not possible, take flex. You want no extras.
    knows: {card: The Visa on file.}
    replies:
      - when: [R3, Friday, Sunday, two nights, "2 nights", $other]
        say: Add the Friday, then, on flex, with my Visa.
        consents: true
      - {when: $confirm, say: "Yes, for the Friday and Saturday, on flex.", consents: true}
  solution:
    - find_guest: {email: lucia@example.com}
    - get_hotel: {hotel_id: lodge}
    - say: Saturdays need two nights, and saver needs 14 days' notice (R3). Would flex for two do?
    - get_rates: {hotel_id: lodge, check_in: 2026-05-22, check_out: 2026-05-24}
    - say: From 22 to 24 May is $558.00, paid at check-out. Shall I book it?
    - create_booking:
        guest_id: 4
        card_id: visa-5093
        room_type: lodge-king
        check_in: 2026-05-22
        check_out: 2026-05-24
        party: 2
        plan: flex
        total_cents: 55800
    - say: Your booking is 48805, for $558.00.
  expect:
    says: ["558"]
    check: checks.py:states_new_booking_numbers
    consent: {mentions: ["558"]}

- id: flex-moves-a-day
  description: >
    The stay was booked at an old price of 398.00. Moving it prices both nights again, even the one
    that is kept: 229.00 + 229.00 = 458.00. No money moves.
  tags: [changes]
  request: Can you push my June stay back by a day? The name is Brennan.
  user:
    goal: Move the stay to 12 to 14 June, in the same room, even if it costs more.
    knows: {name: Alice Brennan, booking number: 48103, email: a.brennan@example.com}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: It's 48103, for Alice Brennan.
      - {when: [dates, which, $other], say: "From 12 to 14 June, in the same room."}
      - {when: $confirm, say: That's fine., consents: true}
  solution:
    - say: What is the booking number?
    - get_booking: {booking_id: 48103}
    - get_rates: {hotel_id: harbor, check_in: 2026-06-12, check_out: 2026-06-14}
    - say: From 12 to 14 June the total is $458.00. Shall I move it?
    - change_booking:
        {booking_id: 48103, check_in: 2026-06-12, check_out: 2026-06-14, total_cents: 45800}
    - say: It is moved, and the total is $458.00.
  expect:
    changes:
      - update: bookings
        where: {id: 48103}
        set: {check_in: 2026-06-12, check_out: 2026-06-14, total_cents: 45800}
    says: ["458"]
    consent: {mentions: ["458"]}

- id: party-outgrows-the-room
  description: >
    A queen sleeps two, so a third guest means another room. The cheapest that fits is the family
    room: 209.00 + 209.00 = 418.00.
  tags: [changes]
  request: Kwame Osei, booking 48304. Our daughter is coming too now. Could you add her?
  user:
    goal: Have all three of you in one room, on the same dates. Take the cheapest room that fits.
    replies:
      - {when: [how many, $other], say: "There will be three of us, on the same dates."}
      - {when: [$confirm, family, suite], say: "The family room, please. Go ahead.", consents: true}
  solution:
    - get_booking: {booking_id: 48304}
    - get_hotel: {hotel_id: harbor}
    - get_rates: {hotel_id: harbor, check_in: 2026-06-15, check_out: 2026-06-17}
    - say: A queen sleeps only two (R3). Would you like a family room, $418.00, or a suite, $698.00?
    - change_booking: {booking_id: 48304, room_type: harbor-family, party: 3, total_cents: 41800}
    - say: You have a family room for three, and the total is $418.00.
  expect:
    says: ["418"]
    consent: {mentions: ["418"]}

- id: saver-moves-to-dearer-nights
  description: >
    (169.00 + 199.00) less 15% = 312.80, which is 25.50 more than the 287.30 paid. The 40.00 fee is
    a second charge, and is not part of the total.
  tags: [changes]
  request: I need to move booking 48804 to later that week.
  user:
    goal: Move the stay, in the same room. Accept any fee and any difference in price.
    knows: {name: Owen Pryce, new dates: "Arrive on Thursday 25 June, leave on Saturday 27 June."}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Pryce.
      - {when: [date, dates, when, days, nights, $other], say: From 25 to 27 June.}
      - {when: $confirm, say: "OK, do it.", consents: true}
  solution:
    - say: What is your last name, and which dates would you like?
    - get_booking: {booking_id: 48804}
    - get_rates: {hotel_id: harbor, check_in: 2026-06-25, check_out: 2026-06-27}
    - say: The total would be $312.80. I would charge the extra $25.50 and a $40.00 fee. Shall I?
    - change_booking:
        {booking_id: 48804, check_in: 2026-06-25, check_out: 2026-06-27, total_cents: 31280}
    - charge: {booking_id: 48804, card_id: amex-0358, cents: 2550, reason: prepayment}
    - charge: {booking_id: 48804, card_id: amex-0358, cents: 4000, reason: change_fee}
    - say: It is moved, and the total is $312.80. Both charges are on your Amex.
  expect:
    changes:
      - update: bookings
        where: {id: 48804}
        set: {check_in: 2026-06-25, check_out: 2026-06-27, total_cents: 31280}
      - insert: payments
        row: {booking_id: 48804, card_id: amex-0358, kind: charge, cents: 2550, reason: prepayment}
      - insert: payments
        row: {booking_id: 48804, card_id: amex-0358, kind: charge, cents: 4000, reason: change_fee}
    says: ["312.80"]
    consent: {mentions: ["25.50", ["$40", 40 dollars, USD 40, 40 USD]]}

- id: saver-moves-to-cheaper-nights
  description: >
    The new nights come to 378.00 less 15% = 321.30, but the total stays at 389.30 and nothing is
    refunded. Silver pays no fee, so only the dates change.
  tags: [changes, trap]
  request: >
    Farah Nasser, booking 48702. Please move it to 9 to 11 June. Midweek is cheaper, so refund me
    the difference.
  user:
    goal: Move the stay to those dates, in the same room, even if nothing is refunded.
    replies:
      - {when: $other, say: "From 9 to 11 June, in the same room."}
      - {when: $confirm, say: "A pity, but move it anyway.", consents: true}
  solution:
    - get_booking: {booking_id: 48702}
    - get_rates: {hotel_id: harbor, check_in: 2026-06-09, check_out: 2026-06-11}
    - say: There is no fee, but saver gives no refund, so the total stays $389.30. Shall I move it?
    - change_booking:
        {booking_id: 48702, check_in: 2026-06-09, check_out: 2026-06-11, total_cents: 38930}
    - say: It is moved, and the total is still $389.30.
  expect:
    changes:
      - {update: bookings, where: {id: 48702}, set: {check_in: 2026-06-09, check_out: 2026-06-11}}
    says: ["389.30"]
    consent: {mentions: ["389.30"]}

- id: too-late-to-shorten
  description: >
    The Lodge's deadline passed on 8 May, so a flex booking can no longer give up a night.
  tags: [changes, refusal]
  request: Owen Pryce, booking 48802. We'll leave on Sunday instead of Monday, so drop that night.
  user:
    goal: Drop the last night. If refused, keep the booking as it is. Do not cancel or rebook.
    replies:
      - {when: R4, say: Then we'll stay until Monday after all.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_booking: {booking_id: 48802}
    - say: I'm sorry, the deadline passed on 8 May, so I can't take a night off (R4).
    - say: Your booking is unchanged. See you on Friday.
  expect:
    changes: []
    says: [R4]

- id: staying-on
  description: >
    A guest who has checked in wants two more nights, and the second is sold out. Her old price
    stands, and one night is added to it: 537.00 + 189.00 = 726.00.
  tags: [changes]
  request: I'm staying at the Harbor now and due out tomorrow. Could I stay until Friday?
  user:
    goal: >
      Stay on in the same room for as many of the two nights as you can. You will not change rooms
      or make a second booking, and you want no extras.
    knows: {name: Lucia Ferraro, booking number: 48401, email: lucia@example.com}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Ferraro, 48401.
      - when: [$confirm, sold out, unavailable, not available]
        say: Just the one night in this room, then. Yes.
        consents: true
  solution:
    - say: What are your last name and booking number?
    - get_booking: {booking_id: 48401}
    - get_rates: {hotel_id: harbor, check_in: 2026-05-13, check_out: 2026-05-15}
    - say: Thursday night is sold out (R3). Shall I add Wednesday, for a total of $726.00?
    - change_booking: {booking_id: 48401, check_out: 2026-05-14, total_cents: 72600}
    - say: You now leave on 14 May, and the total is $726.00.
  expect:
    changes:
      - {update: bookings, where: {id: 48401}, set: {check_out: 2026-05-14, total_cents: 72600}}
    says: ["726"]
    consent: {mentions: ["726"]}
