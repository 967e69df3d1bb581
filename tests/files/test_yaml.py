"""The YAML reader."""

import pytest

from everyrun.files import read_yaml
from everyrun.records import InputError


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.yaml").write_text(text, encoding="utf-8")
        return read_yaml(tmp_path / "a.yaml")

    return read


def test_only_booleans_null_and_plain_decimals_are_typed(read):
    text = ["no", "On", "01234", "12:30", "2026-03-16", "1e5", "0x1F", "1_000", ".inf", "+44", "-0"]
    assert read("".join(f"- {each}\n" for each in text)).data == text
    typed = read("[true, False, null, ~, -3, 1.10, '7', !!str 7]").data
    assert typed == [True, False, None, None, -3, 1.1, "7", "7"]
    assert str(typed[5]) == "1.10"


def test_keys_are_always_text(read):
    assert list(read("{on: 1, 2: 2, null: 3}").data) == ["on", "2", "null"]


def test_comments_and_tight_lists_that_are_meant_are_let_through(read):
    text = "a: é #note\nb: 2 # 3 of them\nc: '#1' #2\nd: [1,250,3]\ne: pay 1,000 for C#7\n#4\n"
    assert read(text).data == {
        "a": "é",
        "b": 2,
        "c": "#1",
        "d": [1, 250, 3],
        "e": "pay 1,000 for C#7",
    }


def test_a_no_break_space_inside_text_is_kept(read):
    data = read("a: 5\xa0€\nb: |\n  \xa0Note:\xa0x\nc: 'x\n  \xa0y'").data
    assert data == {"a": "5\xa0€", "b": "\xa0Note:\xa0x\n", "c": "x \xa0y"}


def test_a_key_that_is_written_wins_over_a_merged_one(read):
    data = read("base: &b {x: 1, y: 1}\nafter: {<<: *b, x: 2}\nbefore: {x: 2, <<: *b}").data
    assert data["after"] == data["before"] == {"x": 2, "y": 1}


def test_a_value_knows_its_line_or_the_nearest_above_it(read):
    document = read("a:\n  - x\n\n  - b: 1\n    c: 2\n")
    assert document.where("a", 1, "c").endswith("a.yaml:5")
    assert document.where("a", 1, "missing").endswith("a.yaml:4")


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
LONG_BOMB = f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1001}]"
DEEP_ALIAS = f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", ":3: .*already set on line 1"),
        ("a: 1\n---\nb: 2", ":2: .*second document"),
        ("a: 1\nb: !!python/object/apply:os.getcwd []", ":2: .*not supported"),
        ("a: &x [*x]", ":1: .*names no anchor"),
        ("a: {{name}}", ":1: .*quotes"),
        ("é: 1\nördér: #W123", ':2: .*"#W123"'),
        ("a: [1,000]", ':1: .*"1,000"'),
        ("a: [1,250.00]", ':1: .*"1,250.00"'),
        ("a: 1\nb: \x1b[0m", ":2: .*not valid YAML"),
        pytest.param("[" * 500 + "]" * 500, "nested more than", id="deep"),
        pytest.param(BOMB, "aliases expand to over .* values", id="bomb"),
        pytest.param(LONG_BOMB, ":2: aliases expand to over .* characters", id="long bomb"),
        pytest.param(DEEP_ALIAS, ":2: .*nested more than", id="deep alias"),
        ("a:\xa01\nb: 2", ":1: .*no-break space"),
        ("a: 1\nb:\xa02\nc: 3", ":2: .*no-break space"),
        ("a:\n\xa0\xa0b: 2", ":2: .*no-break space"),
        ("a:\n  -\xa0b", ":2: .*no-break space"),
    ],
)
def test_what_would_be_lost_or_is_unsafe_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
