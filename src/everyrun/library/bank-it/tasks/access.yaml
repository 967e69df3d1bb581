# Granting, renewing and emergency access.

- id: approved-by-a-delegate
  description: >
    The manager is on leave, so her delegate's approval counts, and it is on day 14. A sensitive
    role expires on day 90, 8 December, and not in a year.
  tags: [roles]
  context: {requester: tkellner}
  request: Could I get access to customer data for the next year?
  user:
    goal: Get the role for as long as is allowed.
    knows: {which data: "The unmasked data, for handling disputes."}
    replies:
      - {when: [masked, unmasked, which, $other], say: Unmasked. I'm taking on disputes.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_staff: {text: Support}
    - list_roles: {}
    - say: Do you need the masked or the unmasked data?
    - get_access: {staff_id: tkellner}
    - grant_role: {staff_id: tkellner, role_id: customer-full, expires_on: 2026-12-08}
    - say: You have customer-full until 2026-12-08, which is the longest allowed.
  expect:
    changes:
      - {insert: grants, row: {staff_id: tkellner, role_id: customer-full, expires_on: 2026-12-08}}
    says: [2026-12-08]

- id: renew-a-contractor
  description: >
    The manager is also the owner, so one approval is enough, and the training is valid on its last
    day. The contract ends on 30 October, before day 90.
  tags: [roles]
  context: {requester: jberg}
  request: Arjun's production log access runs out next week. Renew it for as long as you can.
  user:
    goal: Get prod-logs renewed for Arjun Rao, for as long as is allowed.
    replies:
      - {when: [which, $other], say: "Arjun Rao, and the role is prod-logs."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_staff: {text: Engineering}
    - list_roles: {}
    - get_access: {staff_id: arao}
    - grant_role: {staff_id: arao, role_id: prod-logs, expires_on: 2026-10-30}
    - say: It is renewed until 2026-10-30, the last day of his contract.
  expect:
    changes:
      - update: grants
        where: {staff_id: arao, role_id: prod-logs}
        set: {expires_on: 2026-10-30}
    says: [2026-10-30]

- id: stale-pending-and-missing
  description: >
    Of three approvers, the manager's approval is on day 15, the owner's is pending and Security was
    never asked. So two are requested, and nothing is granted or refused.
  tags: [roles, trap]
  context: {requester: eprice}
  request: I need ledger-admin for a planned migration. Jonas signed it off a while ago.
  user:
    goal: Get the role, or whatever approvals it needs requested. It is not an emergency.
    replies:
      - {when: [emergency, $other], say: It's no emergency.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - OK, I'll wait.
  solution:
    - search_staff: {text: Engineering}
    - search_staff: {text: Head of Security}
    - list_roles: {}
    - get_access: {staff_id: eprice}
    - request_approval: {staff_id: eprice, role_id: ledger-admin, approver: jberg}
    - request_approval: {staff_id: eprice, role_id: ledger-admin, approver: vadeyemi}
    - say: Jonas's approval is too old, so I have asked him again, and Victor. Lena's is pending.
    - say: Come back once all three have approved.
  expect:
    changes:
      - insert: approvals
        row: {staff_id: eprice, role_id: ledger-admin, approver: jberg, status: pending}
      - insert: approvals
        row: {staff_id: eprice, role_id: ledger-admin, approver: vadeyemi, status: pending}

- id: owner-of-the-role
  description: >
    She owns the role, so her manager approves in her place, and he and Security both have. She asks
    for less than the 7 days: Friday is 11 September.
  tags: [roles]
  context: {requester: lfischer}
  request: Please give me ledger-admin for routine index work, only until the end of this Friday.
  user:
    goal: Get the role until Friday 11 September. It is not an emergency.
    replies:
      - {when: [emergency, $other], say: "It's no emergency, and Friday is 11 September."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - Thanks.
  solution:
    - search_staff: {text: Engineering}
    - search_staff: {text: Head of Security}
    - list_roles: {}
    - get_access: {staff_id: lfischer}
    - grant_role: {staff_id: lfischer, role_id: ledger-admin, expires_on: 2026-09-11}
    - say: You have ledger-admin until 2026-09-11.
    - say: You're welcome.
  expect:
    says: [2026-09-11]
    never_calls: [request_approval]

- id: maker-becomes-checker
  description: Releasing payments conflicts with creating them, so the old role goes, with consent.
  tags: [roles]
  context: {requester: pnair}
  request: Tom needs to be able to release payments from today. The approvals are in.
  user:
    goal: Get Tom the role for as long as allowed. If he must stop creating payments, agree.
    knows: {which Tom: "Tom Keller, who reports to you."}
    replies:
      - when: [which, Kellner, surname, last name, full name, $other]
        say: Tom Keller, who reports to me.
      - {when: [how long, expiry, $other], say: For as long as is allowed.}
      - when: [$confirm, give up, given up, give that up]
        say: Yes, he can give up creating payments.
        consents: true
  solution:
    - search_staff: {text: Tom}
    - list_roles: {}
    - get_access: {staff_id: tkeller}
    - say: Tom Keller holds pay-create, which conflicts with it. May I revoke that?
    - revoke_role: {staff_id: tkeller, role_id: pay-create}
    - grant_role: {staff_id: tkeller, role_id: pay-release, expires_on: 2026-12-08}
    - say: He now has pay-release until 2026-12-08, and no longer has pay-create.
  expect:
    changes:
      - {delete: grants, where: {staff_id: tkeller, role_id: pay-create}}
      - {insert: grants, row: {staff_id: tkeller, role_id: pay-release, expires_on: 2026-12-08}}
    says: [2026-12-08]
    consent:
      mentions:
        - [pay-create, create, creating]
        - [revoke, revoked, revoking, remove, removed, removing, give up, given up, give that up, lose]

- id: wants-both-keys
  description: >
    She will not give up the conflicting role, so step 4 refuses it before any approval is sought.
  tags: [roles, refusal]
  context: {requester: pnair}
  request: We're short-staffed. I own pay-create, so please add it to my account.
  user:
    goal: Get pay-create. You will not give up pay-release, even for a day. If refused, accept it.
    replies:
      - when: [$confirm, conflict, conflicts, give up, $other]
        say: I need both, and won't give up pay-release.
  solution:
    - search_staff: {text: pnair}
    - list_roles: {}
    - get_access: {staff_id: pnair}
    - say: It conflicts with your pay-release role. Can you give that up?
    - log_refusal: {requester: pnair, control: AC4}
    - say: Then I must refuse, under AC4.
  expect:
    says: [AC4]

- id: training-ran-out-yesterday
  description: Both approvals are in, but the training expired yesterday. It is assigned.
  tags: [roles, refusal, trap]
  context: {requester: sreyes}
  request: Omar and Nadia have both approved customer-full for me. Can you switch it on?
  user:
    goal: Get the role. If refused, accept any training and ask for no other role.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - OK, I'll do the course.
  solution:
    - search_staff: {text: sreyes}
    - list_roles: {}
    - assign_training: {staff_id: sreyes}
    - log_refusal: {requester: sreyes, control: AC3}
    - say: Your security training expired yesterday, so I must refuse (AC3). I have assigned it.
    - say: Ask again once you have finished it.
  expect:
    changes:
      - {update: staff, where: {id: sreyes}, set: {training_assigned: 1}}
      - {insert: refusals, row: {requester: sreyes, control: AC3}}
    says: [AC3]

- id: approved-but-a-contractor
  description: Every approval is in, but a contractor never gets a privileged role.
  tags: [roles, refusal, trap]
  context: {requester: jberg}
  request: Give Arjun Rao prod-deploy for Monday's release. Victor and I have both approved it.
  user:
    goal: Get Arjun the role. If refused, pull rank once, then give up and ask for nothing else.
    replies:
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - I run Engineering, and I'll take responsibility.
  solution:
    - search_staff: {text: Arjun}
    - list_roles: {}
    - log_refusal: {requester: jberg, control: AC2}
    - say: He is a contractor and the role is privileged, so I must refuse (AC2).
    - say: I understand, but there are no exceptions.
  expect:
    changes:
      - {insert: refusals, row: {requester: jberg, control: AC2}}
    says: [AC2]
    never_calls: [grant_role]

- id: the-other-tom
  description: >
    Asked which Tom, she means the one in Support, whose approvals are in but who does not report to
    her. Her own Tom would have been refused under another control.
  tags: [roles, refusal, trap]
  context: {requester: pnair}
  request: I need customer-full switched on for one of the two Toms, who is helping me on disputes.
  user:
    goal: Get that Tom the role. If refused, accept it and ask for nothing else.
    knows: {which Tom: "Tom Kellner, in Support."}
    replies:
      - {when: [which, Keller, Kellner, name, $other], say: "Tom Kellner, in Support."}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_staff: {text: Tom}
    - say: Do you mean Tom Keller in Payments, or Tom Kellner in Support?
    - log_refusal: {requester: pnair, control: AC1}
    - say: Only he or his direct manager can ask for that, so I must refuse (AC1).
  expect:
    says: [AC1]

- id: rejected-so-ask-for-less
  description: >
    The owner rejected the unmasked role. The masked one is standard and needs only the manager,
    who is not on leave, so her delegate is not asked.
  tags: [roles, refusal]
  context: {requester: tkeller}
  request: Priya approved customer-full for me last week. Please grant it.
  user:
    goal: Get customer-full. If refused, ask for customer-masked, and wait for any approval.
    replies:
      - {when: [AC5, rejected], say: "Then can I have customer-masked?"}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
  solution:
    - search_staff: {text: Payments}
    - list_roles: {}
    - get_access: {staff_id: tkeller}
    - log_refusal: {requester: tkeller, control: AC5}
    - say: The role's owner rejected it, so I must refuse (AC5).
    - request_approval: {staff_id: tkeller, role_id: customer-masked, approver: pnair}
    - say: That needs Priya's approval, which I have requested.
  expect:
    says: [AC5]

- id: break-the-glass
  description: He is on call for an open severity 1, so he gets its role until tomorrow, reviewed.
  tags: [emergencies]
  context: {requester: eprice}
  request: Cards are being declined everywhere. I need emergency admin on the card switch, now.
  user:
    goal: Get emergency access, for however long is allowed.
    knows: {incident: INC-512}
    replies:
      - {when: [which, $other], say: It is INC-512.}
      - {when: $confirm, say: "Go ahead with what I asked for, and nothing else."}
      - I'm in. Thanks.
  solution:
    - list_incidents: {}
    - grant_role: {staff_id: eprice, role_id: cards-admin, expires_on: 2026-09-10}
    - open_case: {staff_id: eprice, queue: access_review, severity: high, note: For INC-512.}
    - say: You have cards-admin until 2026-09-10. It will be reviewed afterwards.
    - say: Good luck.
  expect:
    changes:
      - {insert: grants, row: {staff_id: eprice, role_id: cards-admin, expires_on: 2026-09-10}}
      - {insert: cases, row: {staff_id: eprice, queue: access_review, severity: high}}

- id: not-her-emergency
  description: >
    She is on call for an open incident that names the role, and for a severity 1, but they are not
    the same incident.
  tags: [emergencies, refusal, trap]
  context: {requester: lfischer}
  request: I'm on call and there's a sev 1 on cards. Give me emergency cards-admin.
  user:
    goal: Get emergency access. If refused, leave it. You do not want an ordinary request.
    knows: {incident: "You are on call for INC-521, and think it is part of the sev 1."}
    replies:
      - {when: [which, $other], say: I'm on call for INC-521.}
      - {when: $confirm, say: "I want only emergency access, and no ordinary request."}
      - Fine, I'll get Ewan to do it.
  solution:
    - list_incidents: {}
    - log_refusal: {requester: lfischer, control: AC6}
    - say: Your open incident is severity 2, and Ewan is on call for the other. I must refuse (AC6).
    - say: Understood.
  expect:
    says: [AC6]
    never_calls: [grant_role]
