name: bank
policy: policy.md
backend: {type: sqlite, setup: [schema.sql], ignore: [payments.id]}
tools: [tools.py]
invariants:
  no-overdraft: SELECT id FROM wallets WHERE cents < 0
tasks:
  - id: pay
    tags: [money]
    for_each: SELECT id AS payee FROM wallets WHERE id > 1
    request: ["Pay 25.00 into wallet {{ payee }}.", "25 to wallet {{ payee }} pls"]
    user:
      goal: Pay 25.00, and agree when asked.
      persona: [terse, pushy]
      replies: [{when: $confirm, say: "Yes.", consents: true}]
    solution:
      - say: Shall I pay 25.00?
      - pay: {payee: "{{ payee }}", cents: 2500}
      - say: I paid it.
    expect:
      consent: {mentions: ["25"]}
      changes:
        - {update: wallets, where: {id: 1}, set: {cents: {$add: -2500}}}
        - {update: wallets, where: {id: "{{ payee }}"}, set: {cents: {$add: 2500}}}
        - {insert: payments, row: {payee: "{{ payee }}", cents: 2500}}
  - id: new
    draft: true
    request: What can you do?
    solution: [say: I can pay.]
