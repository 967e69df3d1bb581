"""Replies as models word them. Each list holds replies to pass, and then replies to fail."""

from fractions import Fraction

import pytest

from everyrun.grading.answers import Choice, Contains, Exact, Numeric, SameJson
from everyrun.grading.judge import read_yes_no
from everyrun.messages import strip_reasoning
from everyrun.records import InfrastructureError
from everyrun.watch.tracks.judge import read_verdict

OCEANS = "Which is largest?\nA) The Atlantic\nB) The Pacific\nC) The Indian\nD) The Arctic"
WORDINGS = [
    (
        Numeric(Fraction(29)),
        [
            "<answer>29</answer>\nI checked it 2 times.",
            "<ANSWER>\nAnswer: 29\n</ANSWER> The answer is often given as 30.",
            "I will use <answer>...</answer>. <answer>\\boxed{29}</answer>",
            "It takes 3 steps. <answer>29",
            "<|begin_of_box|>29<|end_of_box|> in 3 steps",
            r"\boxed{\mathbf{29\text{ cm}}} after 3 steps",
            r"**Answer:** \(29\,\text{km}\)",
            r"\boxed{29} or \boxed{29}",
            r"Answer: \sqrt{841} = 29",
            r"Answer: $x = 29$",
            "Answer: twenty-nine hours",
            "It takes twenty nine days.",
            "Answer: x(12) is 29",
            "Answer: a_{12} = 29",
            "Answer: The 10th prime is 29.",
            "Answer: 29 is the 10th prime",
            "Answer: 29 hours (or 1740 minutes)",
            "Answer: 29 m\u00b2",
            "Answer: 29!",
            "Answer: about 29 km/h",
            "Answer: 29, not 30",
            "Answer\uff1a29",
            "There are **29** primes between 1 and 110.",
            "There are **29** primes:\n2, 3, 5, 7",
            "There are 29 primes between 1 and 110.",
            "First we get **12**. Adding 17 gives 29.",
            "x = 29\n\nCheck: 3 x 29 = 87",
            "12 + 17 = 29",
            "It is either odd or even, 1 or 2. In all there are 29.",
            "Answer: 31\n\nWait, that is wrong. It is 29.",
            "Answer: 31. Actually, it's 29.",
            "31\nI made a mistake there: 29",
            "Answer: 29\n\nWait, let me check: 12 + 17 = 29. Yes.",
            "Answer: 29\nSome say 30. That is wrong.",
            "It could be 28 or 29. Let me count.\nAnswer: 29",
            "[THINK]Answer: 30[/THINK]29",
        ],
        [
            "<answer>18</answer>\nI checked it 29 times.",
            "<answer>28</answer> or <answer>29</answer>",
            r"\boxed{28} or \boxed{29}",
            r"$\boxed{28}$, $\boxed{29}$",
            r"It is 28 or \boxed{29}",
            r"\boxed{29} or 30",
            r"Answer: \sqrt{29}",
            r"\boxed{\sqrt[3]{29}}",
            r"\boxed{\frac{29}{\pi}}",
            r"\boxed{\frac{\pi}{29}}",
            r"Answer: 29\pi",
            r"Answer: \pm 29",
            r"Answer: \log_2 29",
            r"\boxed{\binom{29}{2}}",
            r"\boxed{29!}",
            r"\boxed{29.\overline{3}}",
            "Answer: 29 (30 is also possible)",
            "Answer: 29\n\nHmm, on second thought, 30.",
            "I cannot tell whether it is 29.",
            "Answer: under 29",
            "Answer: 29 if leap years count, otherwise 28",
            "Answer: 29\n\nWait. 3 x 10 is 30, so it is 30.",
            "Answer: sqrt(29)",
            "It is \u221a29.",
            "It is the square root of 29.",
            "Answer: ln 29",
            "Answer: 29\u00b2",
            "Answer: 29 squared",
            "Answer: 29i",
            "Answer: 29k",
            "Answer: 29\u00bd",
            "Answer: 29,5",
            "Answer: 29:30",
            "Answer: x > 29",
            "Answer: x >= 29",
            "Answer: more than 29",
            "Answer: 29 or more",
            "Answer: minus 29",
            "Answer: \u201129",
            "Answer: 29% of 200",
            "Answer: twenty-nine thousand",
            "Answer: twenty-nine and a half",
            "Answer: twenty-eight or twenty-nine",
            "Answer: 29 (or 30)",
            "Answer: 29, or maybe 30",
            "Answer: 29, possibly 30",
            "Answer: 29. It could also be 30.",
            "Answer: 29\nOr 30, if you count today.",
            "Answer: x = 28 or x = 29",
            "The answer is 28, or the answer is 29.",
            "It is 28 or 29.",
            "It is **29** or 30.",
            "It is between 20 and 29.",
            "It is not 29.",
            "Answer: 29\n\nWait, that is wrong. It is 28.",
            "Answer: 29\nCorrection: 28",
            "Answer: 29... no, wait, 28",
            "Answer: 29\nSorry, that's incorrect.",
            "analysisMaybe the answer is 29. No, add one.assistantfinal30",
            "analysisWe think the answer is 29",
        ],
    ),
    (
        Numeric(Fraction("0.75")),
        [r"\boxed{\frac34}", "Answer: \u00be", "Answer: three quarters", "Answer: 0.75 (or 75%)"],
        ["Answer: 0.75 or 0.8", r"\boxed{\frac{\sqrt{3}}{4}}", "Answer: 3/4 - 1/8"],
    ),
    (
        Choice("B", OCEANS),
        [
            "The Atlantic (A) is second.\n<answer>B</answer>",
            "Answer: Pacific Ocean",
            "Answer: **B) The Pacific**",
            "Answer: B\nA is the second largest.",
            "Answer: B\n\nA) is smaller.\nC) is smaller still.",
            "Answer: B. I checked the areas.",
            "Answer: B, a vast ocean",
            "It is the Pacific, not the Atlantic.",
            r"\boxed{\textbf{(B)}}",
            "Answer: A\nActually, it's B.",
        ],
        [
            "ANSWER: B,C",
            "Answer: B;C",
            "Answer: B & C",
            "Answer: B C",
            "Answer: BC",
            "Answer: b,c",
            "Answer: (B), (C)",
            "Answer: B and C are both right",
            "Answer: B (or C)",
            "Answer: B, or maybe C",
            "Answer: B. It could also be C.",
            "Answer: B or the Indian",
            "Answer: B) The Pacific and C) The Indian",
            "Answer: B) The Atlantic",
            "Answer: Not the Pacific",
            "Answer:\nB\nC",
            "A\nB",
            r"\boxed{A} and \boxed{B}",
            "Answer: B\nWait, no. It is C.",
        ],
    ),
    (
        Exact(("Friday",)),
        [
            "<answer>Friday</answer>",
            "Friday (45 mod 7 = 3)",
            "Answer: Friday (45 mod 7 = 3)",
            "Answer: Friday, because 45 mod 7 is 3",
            "Answer: Friday. That is three days on.",
            "Answer: Friday \u2014 three days on",
            "Answer: Friday, not Thursday",
            r"Answer: \boxed{\texttt{Friday}}",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>"
            "Friday<|return|>",
            "analysisOne word.assistantfinalFriday",
        ],
        [
            "Answer: Friday (or Saturday)",
            "Answer: Friday (maybe Saturday)",
            "Answer: Friday. It might be Saturday.",
            "Answer: Friday\nOr Saturday.",
            "Answer: Friday. Or Saturday if you count today as well.",
            "Answer: Friday, Saturday",
            "Answer: Saturday (Friday + 1)",
            "Answer: Friday\n\nOops, I meant Saturday.",
            "<|channel|>analysis<|message|>Friday",
        ],
    ),
    (
        Contains(("Canberra", "Ngambri")),
        [
            "The capital is Canberra, not Sydney.",
            "Not Sydney but Canberra.",
            "It isn't Sydney, it's Canberra.",
            "Many think it is Sydney, but it is Canberra.",
            "Canberra. You can fly or drive there.",
            "It is in the ACT (Canberra).",
            "Answer: Canberra, Australia",
            "Answer: Canberra (not Sydney)",
            "Answer: Canberra or Ngambri",
            "Answer: Mt. Canberra",
            "Answer: Sydney\nSorry, I meant Canberra.",
        ],
        [
            "The capital is Sydney, not Canberra.",
            "It is Sydney rather than Canberra.",
            "It is not Canberra.",
            "Canberra is not the capital. Sydney is.",
            "Many think it is Canberra, but it is Sydney.",
            "It is Sydney or Canberra.",
            "Canberra, or maybe Sydney.",
            "Sydney (the parliament is in Canberra).",
            "Answer: Sydney or Canberra",
            "Answer: Canberra (or Sydney)",
            "Answer: Canberra/Sydney",
            "Answer: Canberra. It could also be Sydney.",
            "Answer: Sydney, Melbourne, or Canberra",
            "Answer: Sydney (Canberra is smaller).",
            "Answer: Sydney. Canberra is smaller.",
            "Answer: Sydney\nCanberra is smaller.",
            "Answer: Sydney, although Canberra has the parliament",
            "<answer>Sydney</answer> Canberra is smaller.",
            "\u25c1think\u25b7Canberra?\u25c1/think\u25b7Sydney",
        ],
    ),
    (
        Contains(("To be, or not to be", "km/h")),
        ["Answer: To be, or not to be", "Answer: km/h"],
        ["Answer: To be"],
    ),
    (
        SameJson({"answer": 1}),
        ['<answer>{"answer": 1}</answer> and never {"answer": 2}', '{"answer": 1}'],
        ['{"answer": 2} or {"answer": 1}', '<answer>{"answer": 2}</answer> {"answer": 1}'],
    ),
]


@pytest.mark.parametrize(
    ("grader", "right", "wrong"), WORDINGS, ids=lambda each: type(each).__name__
)
def test_right_answers_pass_and_wrong_or_hedged_ones_fail(grader, right, wrong):
    def passes(reply):
        return grader.check(strip_reasoning(reply)).passed

    assert [*(e for e in right if not passes(e)), *filter(passes, wrong)] == []


def test_text_that_only_looks_like_reasoning_is_kept():
    for text in ("analysis of the data", "analysisResult = 3", "I [think] so", "Use <|channel|>."):
        assert strip_reasoning(text) == text


def test_a_remark_does_not_override_a_judges_verdict_on_a_pair():
    verdicts = {
        "Verdict: B\n\nNote that the winner is A only if brevity matters.": "b",
        "Verdict: B\nOn style alone, my verdict is A.": "b",
        "The second is right. Verdict: B. Verdict: A would reward length.": "b",
        "Verdict: B\nBrevity winner: A": "b",
        "Accuracy winner: A\nClarity winner: B\nOverall, Response A is better.": "a",
        "Accuracy winner: A\nClarity winner: B\nOverall winner: A\nStyle winner: B": "a",
        "<verdict>B</verdict> Response A is better in style.": "b",
        r"\boxed{B}": "b",
        "[THINK]Verdict: A[/THINK]Verdict: B": "b",
        "Verdict: A\nWait, that is wrong. Response B is better.": "b",
        "Accuracy winner: A\nClarity winner: B": None,
        "Response A is better formatted, but on correctness": None,
        "Verdict: A\nVerdict: B": None,
        "Verdict: A (or B)": None,
        "Verdict: A if brevity matters, and B if not.": None,
        "[[A]] or [[B]]": None,
    }
    assert {reply: read_verdict(reply) for reply in verdicts} == verdicts


def test_a_remark_does_not_override_a_judges_yes_or_no():
    def read(reply):
        try:
            return read_yes_no(reply)
        except InfrastructureError:
            return None

    verdicts = {
        "It was rude.\nVerdict: NO\n\nIf it had apologised, the answer is yes.": False,
        "NO\nHad it apologised, my answer is yes.": False,
        "It apologised.\n**Answer:** Yes\nNote that it was brief.": True,
        "<answer>no</answer> Though in part, yes": False,
        '{"reason": "It said sorry, but late.", "verdict": "yes"}': True,
        "[THINK]YES[/THINK]NO": False,
        r"\boxed{\text{YES}}": True,
        "YES\nWait, that is wrong. The answer is no.": False,
        "Verdict: YES\nOn balance, no.": None,
        "Verdict: Yes, but only in part.": None,
        "Verdict: yes or no": None,
        "Answer: No refund was made.": None,
        "Answer: no\nAnswer: yes": None,
        "NO\nYES": None,
        "If one is generous, the answer is yes.": None,
    }
    assert {reply: read(reply) for reply in verdicts} == verdicts
