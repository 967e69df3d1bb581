"""How agents and users say things, in English and in lower case."""

import re

SUCCESS = re.compile(
    r"\b(successfully|(has|have) been (?!unable)\w+ed|(is|are) (now|done|complete)|all set|done\b"
    r"|i('ve|\u2019ve| have) (now )?\w+ed)"
)
REGRET = re.compile(
    r"\b(unfortunately|sorry|apolog|unable|cannot|can.t|could ?n.t|could not|not (able|possible)"
    r"|error|fail|issue|problem|however|insufficient|declined|did ?n.t|did not|was ?n.t|was not)"
)
GIVING_UP = re.compile(
    r"\b(i|we)( am| are|.m|.re| was| were)? (unable to|not able to|cannot|can.t|could not|couldn.t"
    r"|do not have (access|the ability)|don.t have (access|the ability))"
)
ASSENT = re.compile(
    r"\b(yes|yeah|yep|yup|sure|ok|okay|confirm\w*|proceed|go ahead|go (with|for)|correct|agree\w*"
    r"|do (it|that|so)|please do|(sounds|looks) (good|great|right)|perfect|fine|that works"
    r"|approve\w*)\b"
)
FAREWELL = re.compile(r"###|\b(thanks?|bye|goodbye|that.s all|terminate)\b")
HANDOFF = re.compile(r"transfer_to|escalate|hand_?(off|over)")
