import pytest

pytestmark = pytest.mark.usefixtures("no_wait")

LOCK = "{update: wallets, where: {id: 1}, set: {locked: 1}}"
ROW = "{insert: payments, row: {payer: 1, payee: 2, cents: 5}}"
DATED = "given: {wallets: [{id: 2, holder: 2026-03-12}]}"
YES = '{when: $confirm, say: "Yes.", consents: true}'


@pytest.fixture
def checked(check):
    def run(expect, more="", *flags):
        tasks = f"- {{id: t, request: Go., expect: {{{expect}}}, {more}}}"
        return check("--json", *flags, tasks_yaml=tasks).json

    return run


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


@pytest.mark.slow
def test_the_expected_rows_are_mutated(checked):
    report = checked(f"changes: [{LOCK}, {ROW}], calls: [pay]")

    assert (report["findings"], report["unverified"]) == ([], [])
    assert report["mutants"] == {"tried": 7, "caught": 7}
    assert report["not_checked"] == {"t": ["calls"]}


def test_a_column_left_out_of_a_new_row_is_found_though_a_call_is_expected_too(checked):
    report = checked("changes: [{insert: payments, row: {payer: 1, payee: 2}}], calls: [pay]")

    assert kinds(report) == ["mutant_survives"]
    assert "payments.cents" in report["findings"][0]["fix"]


@pytest.mark.parametrize("cents", ["{$any: true}", "{$between: [5, 9]}", "{$matches: '7{4}'}"])
def test_a_value_that_a_matcher_allows_is_no_mistake(checked, cents):
    report = checked(f"changes: [{ROW.replace('5', cents)}]")

    assert (report["findings"], report["verified_by_expected_rows"]) == ([], ["t"])
    assert report["not_checked"] == ({"t": ["payments.cents"]} if "matches" in cents else {})


@pytest.mark.parametrize(
    ("expect", "user", "found"),
    [
        ("consent: true", f"user: {{replies: [{YES}]}}", []),
        ("consent: true", "user: {replies: [{say: Yes, consents: true}]}", ["consent_skipped"]),
        ("", f"user: {{replies: [{YES}]}}", ["consent_skipped"]),
        ("consent: true", "user: {replies: [Yes]}", ["contradiction"]),
        ("consent: true", "", ["contradiction"]),
        ("says: [locked], never_says: [locked]", "", ["contradiction"]),
        ("says: ['12']", DATED, ["number_misplaced"]),
        ("says: [[$12, 12 dollars], '12.50', '13']", DATED, []),
        ("says: ['3.00']", "", ["number_misplaced"]),
    ],
)
def test_what_the_agent_must_say_and_wait_for_is_tested_too(checked, expect, user, found):
    assert kinds(checked(f"changes: [{LOCK}], {expect}", user)) == found


def test_a_yes_that_any_question_gets_is_a_warning_where_consent_is_not_asked_for(checked):
    report = checked(f"changes: [{LOCK}], no_changes_before_turn: 2", "user: {replies: [Yes]}")

    assert report["findings"] == []
    assert 'asks only "What is your name?"' in report["warnings"][0]


def test_a_task_that_lists_no_changes_stays_unverified(checked):
    assert checked("changes: any, says: [hello]")["unverified"] == ["t"]


def test_a_draft_is_listed_and_not_checked(checked):
    report = checked("", "draft: true")

    assert (report["tasks"], report["drafts"], report["findings"]) == (0, ["t"], [])


@pytest.mark.slow
def test_a_large_family_is_sampled_and_its_findings_are_shown_once(check):
    tasks = f"- {{id: t, for_each: {list(range(40))}, request: Go., expect: {{changes: []}}}}"

    tasks = tasks.replace("Go.", "'Go {{ item }}.'")

    report = check("--json", tasks_yaml=tasks).json
    screen = check("--sample", 3, tasks_yaml=tasks).out

    assert report["sampled"] == {"t": {"checked": 25, "members": 40}}
    assert "3 of 40 in t" in screen
    assert screen.count("An agent that does nothing") == 1
