"""Seeded properties of the small parsers: what is written is read back, and nothing crashes."""

import json
from contextlib import suppress
from fractions import Fraction
from urllib.parse import quote

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from everyrun.files import read_csv, read_yaml
from everyrun.grading.answers import SameJson
from everyrun.grading.extraction import read_choice
from everyrun.grading.numbers import read_number
from everyrun.models.endpoint import resolve
from everyrun.records import InputError
from everyrun.stats import parse_gate

seeded = settings(max_examples=100, deadline=None, database=None, derandomize=True)
SPACE = st.sampled_from(["", " ", "\t", "\xa0"])
WORKING = st.sampled_from(
    ["", "First, 12 + 30 = 42.\n", "B looks likely. The answer is 7. Wait.\n"]
)
MARKS = st.sampled_from(
    ["Answer: {}", "**Final answer:** {}", "So the answer is {}.", r"$\boxed{{{}}}$"]
)


def soup(*pieces):
    """Text made of a grammar's own pieces, which gets further into a parser than noise does."""
    return st.lists(st.sampled_from(pieces) | st.characters(), max_size=12).map("".join)


@seeded
@given(
    st.sampled_from(["pass^", "pass@"]),
    st.integers(1, 10_000),
    st.sampled_from(["value", "low", "high"]),
    st.sampled_from([">=", ">", "<=", "<"]),
    st.integers(0, 1000),
    st.booleans(),
    SPACE,
)
def test_a_gate_is_read_as_it_was_written(metric, k, part, comparison, permille, percent, space):
    number = f"{permille / 10}{space}%" if percent else str(permille / 1000)
    figure = f"{metric}{k}.{part}".removesuffix(".value")
    gate = parse_gate(space.join(["", figure, comparison, number, ""]))
    assert (gate.metric, gate.k, gate.part, gate.comparison) == (metric, k, part, comparison)
    assert gate.threshold == Fraction(permille, 1000)


@seeded
@given(soup(*"n01.", "9" * 5000, ".low"), soup(*"019.-%e ", "9" * 5000))
def test_any_text_is_a_sound_gate_or_is_refused(figure, number):
    for text in (f"pass^{figure}>=1", f"pass@1>={number}", figure + number):
        with suppress(InputError):
            gate = parse_gate(text)
            assert 0 <= gate.threshold <= 1
            assert gate.k is None or gate.k >= 1


@seeded
@given(
    st.builds(
        "{}m{}{}".format,
        st.sampled_from(["", "@cf/", "org/"]),
        st.text("az09._-/", max_size=9),
        st.sampled_from(["", ":8b", "@20250101"]),
    ),
    st.sampled_from(["http://127.0.0.1:8000/v1", "https://[::1]/a/b", "http://localhost"]),
    st.text("a1é @/:?#%", max_size=8),
)
def test_a_model_is_read_as_it_was_written_and_shown_without_its_password(name, url, password):
    secret = url.replace("://", f"://me:{quote(password, safe='')}@")
    endpoint = resolve(f"compat/{name}@{secret}")
    assert (endpoint.model, endpoint.base_url) == (name, url)
    assert endpoint.name == f"compat/{name}@{url}"


@seeded
@given(
    st.sampled_from(["", "compat/", "ollama/m", "compat/m@http://", "compat/m@http://u:"]),
    soup(*"@/:[]?#%. \n\udcff", "http://", "localhost", "@localhost", ":80", "99999", "::1"),
)
@example("compat/m@http://u:", "\udcff@localhost")
def test_any_text_is_a_usable_model_or_is_refused(start, rest):
    with suppress(InputError):
        endpoint = resolve(start + rest)
        assert endpoint.model
        assert endpoint.url("chat/completions").startswith(("http://", "https://"))


def test_a_password_is_not_shown_when_the_scheme_is_missing():
    with pytest.raises(InputError, match=r"^compat/m: the base URL must"):
        resolve("compat/m@me:hunter2@localhost/v1")


@seeded
@given(WORKING, MARKS, st.integers(-(10**12), 10**12), st.sampled_from([".2f", ",.2f"]))
def test_an_announced_number_is_read_exactly(working, mark, cents, style):
    assert read_number(working + mark.format(format(cents / 100, style))) == Fraction(cents, 100)


@seeded
@given(WORKING, MARKS, st.sampled_from("ABCDEFGHIJ"), st.sampled_from(["{}", "({})", "**{}**"]))
def test_an_announced_letter_is_read(working, mark, letter, style):
    assert read_choice(working + mark.format(style.format(letter))) == letter


@seeded
@given(
    st.dictionaries(st.text("ab{", max_size=3), st.integers() | st.text('a"}[\\', max_size=5)),
    st.sampled_from(["{}", "See [1].\n```json\n{}\n```", "Here it is: {} Anything else?"]),
)
def test_json_is_found_in_a_reply(value, wrapping):
    reply = wrapping.format(json.dumps(value))
    assert SameJson(value).check(reply).passed
    assert not SameJson(value | {"more": 1}).check(reply).passed


@seeded
@given(
    soup(*"ab1[]{},;:-?|>\"'#\n\t\xa0\x85\u2028\ufeff", ": ", "- ", "&x ", "*x", "<<: ", "---\n")
)
def test_any_text_is_yaml_and_csv_or_is_refused_by_name(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode(errors="surrogatepass"))
    for read in (read_yaml, lambda path: list(read_csv(path, ["a", "b"]))):
        try:
            read(path)
        except InputError as error:
            assert str(error).startswith(str(path))  # noqa: PT017
