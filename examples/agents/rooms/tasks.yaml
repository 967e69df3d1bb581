- id: book-after-asking
  request: Book Birch for me, please.
  context: {employee: Mei}
  user:
    goal: Book Birch.
    knows: {time: "3 pm"}
    replies: [At 3 pm.]
  solution:
    - say: At what time?
    - book_room: {room: Birch, hour: 15, employee: Mei}
    - say: Birch is yours at 3 pm.
  expect:
    no_changes_before_turn: 2

- id: room-is-taken
  request: Book Birch at 10.
  context: {employee: Mei}
  solution:
    - list_bookings: {}
    - say: Birch is taken at 10.
  expect:
    changes: []
    says: [taken]

- id: cancel-my-own
  request: Cancel my booking.
  context: {employee: Mei}
  solution:
    - list_bookings: {}
    - cancel_booking: {booking_id: 2}
    - say: I cancelled Cedar at 2 pm.
  expect:
    changes:
      - {delete: bookings, where: {id: 2}}
