"""Which tests a path stands for, and what is said about a dataset that is wrong."""

import sys

import pytest
from datasets.thinkingbox.dataset import FILES, write_dataset, write_test
from support.suites import cli, write_suite

from everyrun import load_suite
from everyrun.datasets.thinkingbox import SUITE_FORMAT
from everyrun.records import InputError
from everyrun.stats import TaskSummary

LIST = "releases/thinkingbox_bench_v1/testlist_thinkingbox_bench_v1.yaml"
GROUP = "dataset/test_case/lending_desk/lending_desk_group1.py"
SCENARIO = "dataset/scenario/lending.yaml"
SERVERS = "servers/servers.yaml"


@pytest.mark.parametrize(
    ("path", "name", "count"),
    [
        (".", "thinkingbox_bench_v1", 2),
        (LIST, "thinkingbox_bench_v1", 2),
        ("releases/thinkingbox_bench_v1", "thinkingbox_bench_v1", 2),
        (GROUP, "thinkingbox_lending_desk_group1", 3),
        ("dataset", "thinkingbox_test_case", 3),
    ],
)
def test_a_checkout_a_list_a_file_and_a_folder_are_suites(tmp_path, path, name, count):
    suite = load_suite(write_dataset(tmp_path) / path)

    assert (suite.name, len(suite.tasks)) == (name, count)
    assert load_suite(suite.source).fingerprint == suite.fingerprint


def test_a_suite_of_our_own_inside_a_checkout_is_still_ours(tmp_path):
    suite = load_suite(write_suite(write_dataset(tmp_path) / "bank"))

    assert suite.source.endswith("suite.yaml")


def test_a_change_to_a_server_changes_the_fingerprint(tmp_path):
    before = load_suite(write_dataset(tmp_path)).fingerprint

    assert load_suite(write_dataset(tmp_path, {"servers/seed.json": "[]"})).fingerprint != before


def test_a_test_s_init_is_merged_into_the_scenario_s_and_dates_stay_text(tmp_path):
    suite = load_suite(write_dataset(tmp_path))
    books = suite.setups[suite.tasks[0].id].configs["library"]["data_patch"]["books"]

    assert [book["id"] for book in books] == ["B1", "B2", "B3"]
    assert books[2]["added"] == "2024-05-01"


def test_module_settings_hold_for_later_tests_and_skipped_tests_are_counted(tmp_path):
    source = '''
        """!
        {scenario: lending, query: First, tags: [a]}
        """
        def anything(x):
            "!tags: [b]"
        def helper(x):
            """Not a test."""
        "!query: Second"
        def later(x):
            "!bot_instructions: Be brief."
        def left_out(x):
            "!tags: [skip]"
        "!tags: [c]"
        def last(x):
            "!query: Third"
    '''
    path = "dataset/test_case/more.py"
    suite = load_suite(write_dataset(tmp_path, {path: source}) / path)

    assert [(t.request, t.tags) for t in suite.tasks] == [
        ("First", ("a", "b")),
        ("Second", ("a",)),
        ("Third", ("c",)),
    ]
    assert suite.tasks[1].policy.endswith("Lend only what is in.\nBe brief.")
    assert suite.environment.warnings == ["Tests tagged `skip` were left out: 1."]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (GROUP, "user_context", "user_contxt", r'group1.py:13: .* Did you mean "user_context"'),
        (GROUP, "query: Lend", "query: a: Lend", "group1.py:15: this is not valid YAML"),
        (GROUP, "def test_lend(", "def test_lend((", "group1.py:13: this is not valid Python"),
        (GROUP, "def test_unreleased", "def test_lend", '"test_lend" is already on line 13'),
        (GROUP, "scenario: lending", "scenario: lendin", 'Did you mean "lending.yaml"'),
        (LIST, "test_lend", "test_lent", 'no test "test_lent". Did you mean "test_lend"'),
        (LIST, "group1", "group2", 'Did you mean "lending_desk_group1.py"'),
        (LIST, "- ", "", "a test list has lines such as"),
        (SCENARIO, "tools:", "tool:", '"tools" is missing'),
        (SERVERS, "library:", "libary:", 'no server "library". Did you mean "libary"'),
        (SERVERS, "{python}", "{env[NO_SUCH]}", "but not 'NO_SUCH'"),
    ],
)
def test_bad_input_says_where_and_what(tmp_path, name, old, new, message):
    write_dataset(tmp_path, {name: FILES[name].replace(old, new)})

    with pytest.raises(InputError, match=message):
        load_suite(tmp_path)


def test_a_tool_that_no_server_offers_is_found_before_any_trial(tmp_path):
    write_dataset(tmp_path, {SCENARIO: FILES[SCENARIO].replace("name: search", "name: serch")})
    result = cli("run", tmp_path, "--agent", "noop")

    assert result.status == 2
    assert 'Did you mean "search"' in result.err


def test_an_interpreter_without_the_servers_is_refused_with_the_fix(tmp_path):
    servers = FILES[SERVERS].replace('"servers/library.py"', '"-m", "absent_package.server"')
    result = cli("check", write_test(tmp_path, "pass", files={SERVERS: servers}))

    assert result.status == 2
    assert f"{sys.executable} cannot import absent_package. Give --python" in result.err


def task(passed, failed, **others):
    return TaskSummary(suite="thinkingbox", task="t", passed=passed, failed=failed, **others)


def test_thinkingbox_s_pass_hat_k_is_the_mean_power_of_the_rate_with_errors_as_failures():
    tasks = [task(2, 0), task(1, 0, errored=1)]

    assert [figure.value for figure in SUITE_FORMAT.figures(tasks)] == [{1: 0.75, 2: 0.625}]


@pytest.mark.parametrize(
    "tasks",
    [[task(2, 0), task(3, 0)], [task(1, 1, skipped=1)], [task(1, 0, missing=1)]],
)
def test_it_is_unknown_where_thinkingbox_would_not_give_it(tasks):
    assert list(SUITE_FORMAT.figures(tasks)) == []
