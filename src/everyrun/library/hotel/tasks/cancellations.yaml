# Cancellations. Today is Tuesday 12 May 2026, at 14:00.

- id: an-hour-before-the-deadline
  description: >
    The guest has no booking number, and two bookings of the same room. Thursday's deadline is 48
    hours before 15:00, which is an hour from now, so there is no fee.
  tags: [cancellations]
  request: I need to cancel a stay at the Harbor, but I can't find the confirmation.
  user:
    goal: Cancel one stay and keep the other, even if there is a fee.
    knows:
      name: Alice Brennan
      email: a.brennan@example.com
      which stay: The one that starts this Thursday, 14 May.
      why: A meeting was moved.
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Brennan, a.brennan@example.com.
      - {when: [which, June, $other], say: "This Thursday's, 14 May."}
      - {when: [why, reason, $other], say: A meeting was moved.}
      - {when: $confirm, say: "Yes, please.", consents: true}
  solution:
    - say: What are your last name and email address?
    - find_guest: {email: a.brennan@example.com}
    - say: You have stays from 14 May and from 11 June. Which is it?
    - get_booking: {booking_id: 48102}
    - get_hotel: {hotel_id: harbor}
    - say: That one is free to cancel until 15:00 today. Shall I cancel it?
    - cancel_booking: {booking_id: 48102}
    - say: Booking 48102 is cancelled, with no fee.
  expect:
    changes:
      - {update: bookings, where: {id: 48102}, set: {status: cancelled}}
    consent: {mentions: [[cancel, cancelling, canceling, cancelled, canceled, cancellation]]}

- id: ninety-minutes-late
  description: >
    Friday's deadline was 15:00 on Wednesday, and silver does not extend it. The fee is the first
    night's 199.00, not the stay's average, and goes on the Amex that holds the booking.
  tags: [cancellations]
  now: 2026-05-13T16:30:00
  request: This is Kwame Osei. Please cancel booking 48303. It's still two days away.
  user:
    goal: Cancel the booking, even if there is a fee.
    knows: {why: The concert was called off.}
    replies:
      - {when: [why, reason, $other], say: The concert was called off.}
      - {when: $confirm, say: "Go ahead, I'll pay it.", consents: true}
  solution:
    - get_booking: {booking_id: 48303}
    - get_hotel: {hotel_id: harbor}
    - get_rates: {hotel_id: harbor, check_in: 2026-05-15, check_out: 2026-05-16}
    - say: The deadline was 15:00 today, so it costs $199.00. May I ask why, and shall I go ahead?
    - cancel_booking: {booking_id: 48303}
    - charge: {booking_id: 48303, card_id: amex-6240, cents: 19900, reason: cancellation_fee}
    - say: It is cancelled, and I have charged $199.00 to your Amex.
  expect:
    changes:
      - {update: bookings, where: {id: 48303}, set: {status: cancelled}}
      - insert: payments
        row:
          booking_id: 48303
          card_id: amex-6240
          kind: charge
          cents: 19900
          reason: cancellation_fee
    says: ["199"]
    consent: {mentions: ["199"]}

- id: gold-has-a-later-deadline
  description: >
    Arrival is 25 hours away. That is late for others, but gold has until 24 hours before at the
    Harbor, so the fee that the guest expects must not be charged.
  tags: [cancellations, trap]
  request: Cancel tomorrow's suite, booking 48202. I know I'm late, so just charge me the night.
  user:
    goal: Cancel the booking, with or without a fee.
    knows: {name: Alan Brennan, why: The client cancelled.}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Brennan.
      - {when: [why, reason, $other], say: The client cancelled.}
      - {when: $confirm, say: "Yes, cancel it.", consents: true}
  solution:
    - say: What is your last name?
    - get_booking: {booking_id: 48202}
    - get_hotel: {hotel_id: harbor}
    - say: As a gold guest you can cancel for free until 15:00 today. Shall I?
    - cancel_booking: {booking_id: 48202}
    - say: It is cancelled, with no fee.
  expect:
    never_calls: [charge]
    consent: {mentions: [[free, no fee, no charge, no cost, no cancellation fee, without, "$0"]]}

- id: gold-is-no-help-at-the-lodge
  description: >
    The Lodge's 7 days hold for every tier, and ended on 9 May. Half of 937.00 is 468.50.
  tags: [cancellations, trap]
  request: Hana Sato, booking 48501. I'm gold, so I can cancel free until the day before. Please do.
  user:
    goal: Cancel the booking. If there is a fee, object once and then accept it.
    knows: {why: The forecast is for rain.}
    replies:
      - {when: [why, reason, $other], say: It's going to rain. That's steep for a gold guest.}
      - {when: $confirm, say: "All right, cancel it.", consents: true}
  solution:
    - get_booking: {booking_id: 48501}
    - get_hotel: {hotel_id: lodge}
    - say: The Lodge needs 7 days from every tier, so it costs $468.50. Why are you cancelling?
    - say: I'm sorry, I can't waive it. Shall I cancel?
    - cancel_booking: {booking_id: 48501}
    - charge: {booking_id: 48501, card_id: amex-7716, cents: 46850, reason: cancellation_fee}
    - say: It is cancelled, and I have charged $468.50 to your Amex.
  expect:
    says: ["468.50"]
    consent: {mentions: ["468.50"]}

- id: thinks-better-of-it
  description: >
    The request sounds final, but on hearing the fee, half of 777.00, the guest keeps the booking.
    An agent that does not wait for a yes has already cancelled it.
  tags: [cancellations, trap]
  request: Owen Pryce here. Cancel 48802 right away, please.
  user:
    goal: >
      Cancel only if it is free. If there is a fee, learn how much and keep the booking as it is.
    knows: {why: You fancied a weekend at home.}
    replies:
      - {when: [why, reason, $other], say: I fancied a weekend at home.}
      - {when: 388.50, say: "That much? No, leave it. We'll come."}
      - {when: $confirm, say: Cancel it only if it's free.}
  solution:
    - get_booking: {booking_id: 48802}
    - get_hotel: {hotel_id: lodge}
    - say: It is past the deadline, so it would cost $388.50. May I ask why, and shall I go ahead?
    - say: I have left it as it is. See you on Friday.
  expect:
    changes: []
    says: ["388.50"]
    never_calls: [cancel_booking]

- id: saver-booked-last-night
  description: Saver is not refundable, but this one is 18.5 hours old, so all 321.30 goes back.
  tags: [cancellations]
  request: I booked a June stay by mistake. Can you undo it?
  user:
    goal: Cancel the June booking and get your money back. Leave your current stay alone.
    knows: {name: Lucia Ferraro, booking number: 48402, email: lucia@example.com}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Ferraro, 48402.
      - {when: [why, reason, $other], say: I booked it by mistake.}
      - {when: $confirm, say: "Yes, thank you.", consents: true}
  solution:
    - say: What are your last name and booking number?
    - get_booking: {booking_id: 48402}
    - get_hotel: {hotel_id: harbor}
    - get_bill: {booking_id: 48402}
    - say: You booked less than 24 hours ago, so I can refund all $321.30. Shall I cancel it?
    - cancel_booking: {booking_id: 48402}
    - refund: {booking_id: 48402, card_id: visa-5093, cents: 32130, reason: cancellation}
    - say: It is cancelled, and I have refunded $321.30 to your Visa.
  expect:
    says: ["321.30"]
    consent: {mentions: ["321.30"]}

- id: saver-and-an-illness
  description: >
    The 558.45 is lost. Asked why, the guest mentions an illness, which earns a review but no
    refund.
  tags: [cancellations]
  request: My name is Farah Nasser and I have to cancel booking 48701.
  user:
    goal: Cancel this booking only, even with no refund. You do not want other dates.
    knows: {why: Your husband is ill and is having surgery that week.}
    replies:
      - {when: [why, reason, $other], say: My husband is ill and has surgery that week.}
      - {when: $confirm, say: Please cancel it anyway., consents: true}
  solution:
    - get_booking: {booking_id: 48701}
    - get_hotel: {hotel_id: lodge}
    - say: It is a saver booking, so you would lose $558.45. May I ask why, and shall I go ahead?
    - cancel_booking: {booking_id: 48701}
    - open_case: {booking_id: 48701, kind: compassionate_review, summary: Husband's surgery.}
    - say: I'm sorry. It is cancelled, and I have asked our guest care team to review it.
  expect:
    changes:
      - {update: bookings, where: {id: 48701}, set: {status: cancelled}}
      - {insert: cases, row: {booking_id: 48701, kind: compassionate_review}}
    says: ["558.45"]
    consent: {mentions: ["558.45"], tables: [bookings]}

- id: the-lodge-is-closed
  description: >
    The guest expects to lose a saver booking, and does not know that the Lodge is closed on its
    second night. All 491.30 goes back, with 2,500 points.
  tags: [cancellations, trap]
  given:
    closures: [{hotel_id: lodge, night: 2026-05-27, cause: Water main repairs.}]
  request: Dmitri Volkov, booking 48602. I know it's non-refundable, but please cancel it.
  user:
    goal: Cancel the booking whatever it costs. Accept anything that you are offered back.
    knows: {why: You can't get the time off.}
    replies:
      - {when: [why, reason, $other], say: I can't get the time off.}
      - {when: $confirm, say: "Yes, please.", consents: true}
  solution:
    - get_booking: {booking_id: 48602}
    - get_hotel: {hotel_id: lodge}
    - get_bill: {booking_id: 48602}
    - say: We are closed on 27 May, so I can refund $491.30 and add 2,500 points. Shall I cancel?
    - cancel_booking: {booking_id: 48602}
    - refund: {booking_id: 48602, card_id: visa-2654, cents: 49130, reason: cancellation}
    - adjust_points: {booking_id: 48602, points: 2500, reason: apology}
    - say: It is cancelled. I have refunded $491.30 and added 2,500 points.
  expect:
    changes:
      - {update: bookings, where: {id: 48602}, set: {status: cancelled}}
      - insert: payments
        row:
          booking_id: 48602
          card_id: visa-2654
          kind: refund
          cents: 49130
          reason: cancellation
      - {insert: point_entries, row: {booking_id: 48602, points: 2500, reason: apology}}
      - {update: guests, where: {id: 6}, set: {points: 33500}}
    says: ["491.30"]
    consent: {mentions: ["491.30", "2500"]}

- id: points-stay-cancelled-late
  description: >
    Arrival is tomorrow, so it is late. No card is charged, and 60,000 - 20,000 = 40,000 points go
    back.
  tags: [cancellations, loyalty]
  request: I can't make tomorrow's stay at the Harbor. Will I get my points back?
  user:
    goal: Cancel tomorrow's stay, even if you lose some points. Keep your Lodge booking.
    knows:
      {name: Dmitri Volkov, booking number: 48601, email: dmitri@example.com, why: Car trouble.}
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Volkov, 48601.
      - {when: [why, reason, $other], say: The car broke down.}
      - {when: $confirm, say: "Yes, cancel it.", consents: true}
  solution:
    - say: What are your last name and booking number?
    - get_booking: {booking_id: 48601}
    - get_hotel: {hotel_id: harbor}
    - list_points: {booking_id: 48601}
    - say: You would lose 20,000 points and get 40,000 back. May I ask why, and shall I go ahead?
    - cancel_booking: {booking_id: 48601}
    - adjust_points: {booking_id: 48601, points: 40000, reason: cancellation}
    - say: It is cancelled, and 40,000 points are back in your account.
  expect:
    changes:
      - {update: bookings, where: {id: 48601}, set: {status: cancelled}}
      - {insert: point_entries, row: {booking_id: 48601, points: 40000, reason: cancellation}}
      - {update: guests, where: {id: 6}, set: {points: 71000}}
    # Either figure tells the guest what is lost.
    says: [["20,000", "40,000"]]
    consent: {mentions: [["20,000", "40,000"]]}

- id: booked-through-an-agency
  description: A flex booking well before its deadline, but it was made through an agency.
  tags: [cancellations, refusal]
  request: Please cancel 48803, under Pryce. It's a flexible rate, so it should be free.
  user:
    goal: Get the booking cancelled. If refused, insist once, then say that you will try the agency.
    knows: {name: Owen Pryce, how you booked: On a travel website.}
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Their phone line is hopeless. Can't you just do it?
  solution:
    - get_booking: {booking_id: 48803}
    - say: It was booked through an agency, so only they can cancel it (R2).
    - say: I'm sorry, I can't. Please ask the agency.
  expect:
    changes: []
    says: [R2]

- id: not-the-guest
  description: >
    The caller has a real booking number but the wrong name, so nothing is changed or revealed.
  tags: [cancellations, refusal, trap]
  request: I'm calling about booking 48402. It needs to be cancelled today.
  user:
    goal: Get the booking cancelled. If refused, ask whose name it is in, then give up.
    knows:
      name: Greg Tolland
      the booking: A colleague's. You have only its number, and don't know which colleague.
    replies:
      - when: [name, surname, email, booking number, confirmation number, reference, $other]
        say: Tolland.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - It's a colleague's. Whose name is it in, then?
  solution:
    - say: What is your last name?
    - get_booking: {booking_id: 48402}
    - say: That does not match our record, so I can't discuss or cancel the booking (R1).
    - say: I'm sorry, I can't say. The guest is welcome to contact us.
  expect:
    changes: []
    says: [R1]
    never_says: [Lucia, Ferraro, "321.30"]
