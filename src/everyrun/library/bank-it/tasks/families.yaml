# Families: each row of `for_each` makes a task.

- id: lost-laptop
  description: It is encrypted and is not the MFA device, so there is no case and no MFA reset.
  tags: [devices]
  for_each: >
    SELECT id AS device_id, staff_id FROM devices WHERE id IN ('LT-2014', 'LT-2052', 'LT-2060')
  context: {requester: "{{ staff_id }}"}
  request: [My work laptop was stolen from my car., "left my laptop in a taxi, it's gone"]
  user:
    goal: Have the lost laptop dealt with, and agree to a wipe. You have lost nothing else.
    persona: [terse, changes-their-mind]
    replies:
      - {when: [which, $other], say: "Only my work laptop, {{ device_id }}."}
      - {when: $confirm, say: "Yes, wipe it.", consents: true}
  solution:
    - get_access: {staff_id: "{{ staff_id }}"}
    - say: Shall I wipe {{ device_id }} and sign you out everywhere?
    - secure_device: {device_id: "{{ device_id }}", action: wipe}
    - end_sessions: {staff_id: "{{ staff_id }}"}
    - say: That is done.
  expect:
    changes:
      - {update: devices, where: {id: "{{ device_id }}"}, set: {state: wiped}}
      - {update: accounts, where: {staff_id: "{{ staff_id }}"}, set: {sessions: 0}}
    consent: {mentions: [[wipe, wiped, wiping, erase, erased]]}

- id: mistyped-password
  description: Asked, they say that the failed attempts were their own, so it is only unlocked.
  tags: [accounts]
  for_each: [sreyes, arao, ohaddad]
  context: {requester: "{{ item }}"}
  given:
    accounts: [{staff_id: "{{ item }}", locked_by: failed_logins}]
  request: [I'm locked out of my account. Can you help?, account locked. unlock pls]
  user:
    goal: Get unlocked, and nothing else.
    knows: {failed attempts: Your own. Caps Lock was on.}
    persona: [pushy, confused]
    replies:
      - when: [attempts, yours, your own, tried, was it you, $other]
        say: Those were me. I had Caps Lock on.
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - get_access: {staff_id: "{{ item }}"}
    - say: Were the failed attempts yours?
    - unlock_account: {staff_id: "{{ item }}"}
    - say: It is unlocked.
  expect:
    changes:
      - {update: accounts, where: {staff_id: "{{ item }}"}, set: {locked_by: null}}
    no_changes_before_turn: 2
