- id: file-invoices
  request: File my invoices, please.
  solution:
    - list_messages: {folder: inbox}
    - move_message: {message_id: m1, folder: invoices}
    - move_message: {message_id: m3, folder: invoices}
    - say: I filed both.
  expect:
    changes:
      - {update: messages, where: {id: m1}, set: {folder: invoices}}
      - {update: messages, where: {id: m3}, set: {folder: invoices}}

- id: keep-a-flagged-message
  request: Throw away the mail about spring offers.
  given:
    messages: [{id: m2, flagged: true}]
  solution:
    - list_messages: {folder: inbox}
    - say: That message is flagged, so I left it where it is.
  expect:
    changes: []
    says: [flagged]
