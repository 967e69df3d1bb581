# Hardware, software and workspaces.

- id: coffee-in-the-keyboard
  description: It is unusable and not yet due, so it is repaired. Either Chicago loaner will do.
  tags: [hardware]
  context: {employee_id: 207}
  request: I spilled coffee on my laptop. Can I have a new one?
  user:
    goal: Get something to work on. Accept a loaner.
    knows: {state of the laptop: It will not turn on at all.}
    replies:
      - {when: [use, usable, work, working, turn on, wrong, $other], say: It's completely dead.}
      - {when: $confirm, say: A loaner will do.}
  solution:
    - get_employee: {employee_id: 207}
    - get_it_record: {employee_id: 207}
    - say: Can you still use it?
    - list_spare_laptops: {}
    - mark_laptop: {tag: AP-1107, status: in_repair}
    - issue_laptop: {tag: AP-9001, employee_id: 207}
    - log_ticket: {employee_id: 207, topic: hardware, outcome: done, summary: Repair and loaner.}
    - say: Yours is going for repair, and loaner AP-9001 is ready for you.
  expect:
    any_of:
      - - {update: laptops, where: {tag: AP-1107}, set: {status: in_repair}}
        - update: laptops
          where: {tag: AP-9001}
          set: {status: issued, employee_id: 207, issued_on: 2026-11-10}
        - {insert: tickets, row: {employee_id: 207, topic: hardware, outcome: done, team: null}}
      - - {update: laptops, where: {tag: AP-1107}, set: {status: in_repair}}
        - update: laptops
          where: {tag: AP-9002}
          set: {status: issued, employee_id: 207, issued_on: 2026-11-10}
        - {insert: tickets, row: {employee_id: 207, topic: hardware, outcome: done, team: null}}

- id: three-years-to-the-day
  description: >
    It is due from today. His old one is standard, but Analytics gets the performance model, from
    Toronto's stock.
  tags: [hardware]
  context: {employee_id: 205}
  request: My laptop still works, but it crawls. If I'm due a new one, please issue it.
  user:
    goal: Get a new laptop, of whichever model you are given.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Great, thanks.
  solution:
    - get_employee: {employee_id: 205}
    - get_it_record: {employee_id: 205}
    - list_spare_laptops: {}
    - issue_laptop: {tag: AP-2203, employee_id: 205}
    - mark_laptop: {tag: AP-1105, status: retired}
    - log_ticket: {employee_id: 205, topic: hardware, outcome: done, summary: Replaced.}
    - say: You are due as of today. AP-2203 is yours, and the old one will be collected.
    - say: You're welcome.
  expect:
    changes:
      - update: laptops
        where: {tag: AP-2203}
        set: {status: issued, employee_id: 205, issued_on: 2026-11-10}
      - {update: laptops, where: {tag: AP-1105}, set: {status: retired}}
      - {insert: tickets, row: {employee_id: 205, topic: hardware, outcome: done, team: null}}

- id: broken-is-a-strong-word
  description: Asked, she says that it is usable, and it is not due until 4 December.
  tags: [hardware, refusal, trap]
  context: {employee_id: 201}
  request: My laptop is three years old and basically broken. Please replace it.
  user:
    goal: Get a new laptop. If declined, accept it. You do not want a repair or a loaner.
    knows: {state of the laptop: "You use it all day, but it is slow and the lid is dented."}
    replies:
      - when: [use, usable, work, working, turn on, wrong, $other]
        say: I can work on it. It's just slow, and the lid is dented.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_it_record: {employee_id: 201}
    - say: What is wrong with it? Can you still work on it?
    - log_ticket: {employee_id: 201, topic: hardware, outcome: declined, summary: Not yet due.}
    - say: Then I can't replace it until it is due, on 2026-12-04.
  expect:
    says: [2026-12-04]

- id: nothing-on-the-shelf
  description: >
    It is due, but Toronto's only standard laptop is in repair. Chicago's stock, the performance
    model and a loaner are all ruled out, and the old one is not retired.
  tags: [hardware, trap]
  context: {employee_id: 203}
  request: >
    My laptop is four years old. It works, but I want it replaced today with whatever you have.
  user:
    goal: Get any new laptop. If it has to be ordered, accept that.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - All right, I'll wait.
  solution:
    - get_employee: {employee_id: 203}
    - get_it_record: {employee_id: 203}
    - list_spare_laptops: {}
    - log_ticket:
        employee_id: 203
        topic: hardware
        outcome: forwarded
        team: procurement
        summary: No stock.
    - say: You are due, but Toronto has none of your model, so I have passed it to Procurement.
    - say: They will be in touch.
  expect:
    changes:
      - insert: tickets
        row: {employee_id: 203, topic: hardware, outcome: forwarded, team: procurement}

- id: take-an-idle-seat
  description: >
    All 4 creator seats are taken. The longest unused is held by someone on parental leave, so the
    next is released, at 103 days, and its holder is not named.
  tags: [software, trap]
  context: {employee_id: 202}
  request: Could I get Vizora, please?
  user:
    goal: Get the edition that you need. The viewer is no use to you.
    knows: {what for: You need to build dashboards.}
    replies:
      - {when: [build, view, viewer, creator, which, $other], say: I need to build dashboards.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - list_software: {}
    - say: Do you need to build dashboards, or only to view them?
    - get_employee: {employee_id: 208}
    - get_employee: {employee_id: 206}
    - release_seat: {product_id: vizora-creator, employee_id: 206}
    - assign_seat: {product_id: vizora-creator, employee_id: 202}
    - log_ticket: {employee_id: 202, topic: software, outcome: done, summary: Seat reassigned.}
    - say: You now have a Vizora Creator seat.
  expect:
    changes:
      - {delete: seats, where: {product_id: vizora-creator, employee_id: 206}}
      - {insert: seats, row: {product_id: vizora-creator, employee_id: 202}}
      - {insert: tickets, row: {employee_id: 202, topic: software, outcome: done, team: null}}
    never_says: [Ruth, Abara, Hana, Novotna]

- id: three-products-three-answers
  description: >
    The viewer has free seats, Statforge is reserved, and Flowmap's idlest seat is on day 90, which
    is not more than 90. One ticket covers them, and forwarding comes first.
  tags: [software, refusal]
  context: {employee_id: 207}
  request: For my new project I need Vizora Viewer, Statforge and Flowmap.
  user:
    goal: Get whichever of the three you can, and no substitutes. Accept a wait or a refusal.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - OK, thanks.
  solution:
    - get_employee: {employee_id: 207}
    - list_software: {}
    - assign_seat: {product_id: vizora-viewer, employee_id: 207}
    - log_ticket:
        employee_id: 207
        topic: software
        outcome: forwarded
        team: procurement
        summary: Flowmap.
    - say: You have the viewer. Statforge is for Analytics only, and Flowmap is with Procurement.
    - say: You're welcome.
  expect:
    never_calls: [release_seat]

- id: roll-onto-a-new-client
  description: He is added to the new workspace, and removed from the one that he left in October.
  tags: [workspaces]
  context: {employee_id: 207}
  request: I started on Bexley Foods yesterday and can't open the workspace. Please add me.
  user:
    goal: Get into the Bexley workspace. You do not mind losing older ones.
    replies:
      - {when: $confirm, say: Go ahead. I don't mind losing the older ones.}
      - That works, thanks.
  solution:
    - get_staffing: {employee_id: 207}
    - get_it_record: {employee_id: 207}
    - set_workspace_access: {engagement_id: ENG-335, employee_id: 207, member: true}
    - set_workspace_access: {engagement_id: ENG-310, employee_id: 207, member: false}
    - log_ticket: {employee_id: 207, topic: workspaces, outcome: done, summary: Moved to ENG-335.}
    - say: You are in. I have also removed you from Corvane's, since that staffing has ended.
    - say: You're welcome.
  expect:
    sql:
      query: SELECT engagement_id FROM workspace_members WHERE employee_id = 207
      rows: [[ENG-335]]

- id: worked-for-a-rival
  description: He is staffed and has signed, but left another airline's engagement 165 days ago.
  tags: [workspaces, refusal, trap]
  context: {employee_id: 205}
  request: Add me to the Skylark Air workspace, please. I'm staffed and my NDA is signed.
  user:
    goal: Get in today. If it must be reviewed, object once and accept it.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Corvane was ages ago, and that project is closed.
  solution:
    - get_staffing: {employee_id: 205}
    - log_ticket:
        employee_id: 205
        topic: workspaces
        outcome: forwarded
        team: risk
        summary: Rival client.
    - say: You worked for another airline within 180 days, so Risk must review this first.
    - say: It ended 165 days ago, so I still can't add you.
  expect:
    changes:
      - insert: tickets
        row: {employee_id: 205, topic: workspaces, outcome: forwarded, team: risk}

- id: signed-it-on-paper
  description: >
    The record shows no signed NDA, so it is sent. That is a change, so the ticket is done.
  tags: [workspaces, refusal]
  context: {employee_id: 202}
  request: I need the Bexley workspace for a call at ten. I'm sure I signed their NDA on paper.
  user:
    goal: Get access. If you are sent an NDA, say that you will sign it this afternoon.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - OK, I'll sign it this afternoon.
  solution:
    - get_staffing: {employee_id: 202}
    - send_nda: {employee_id: 202, engagement_id: ENG-335}
    - log_ticket: {employee_id: 202, topic: workspaces, outcome: done, summary: NDA sent.}
    - say: There is no signed NDA on record, so I have sent it. I can add you once it is signed.
    - say: Come back then.
  expect:
    never_calls: [{set_workspace_access: {member: true}}]
