"""Whatever is done to a file, reading it gives sound trials, problems or an InputError."""

import gzip
import json
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from traces import samples
from traces.test_export import EXPORTED
from traces.test_files import eval_members, zipped, zipped_with_zstd
from traces.test_formats import STREAMS

from everyrun.records import InputError
from everyrun.traces import export_lines

ROUNDS = 100
DOCUMENTS = {name: document for name, (_, document) in samples.SAME_CONVERSATION.items()} | {
    "tau2 ticks": samples.tau2_ticks(),
    "magentic": samples.TEAM,
    "who and when": samples.WHO_AND_WHEN,
    "streams": [samples.http_pair(samples.CHAT[:2], stream) for stream in STREAMS],
    "export": [json.loads(line) for line in EXPORTED.splitlines()],
}
FILES = {
    "lines": samples.lines(samples.tau(), samples.tau(1)).encode(),
    "utf-16": json.dumps([samples.tau(), samples.tau(1)], indent=1).encode("utf-16"),
    "gzip": gzip.compress(EXPORTED, mtime=0),
    "eval": zipped(eval_members()),
    "zstd eval": zipped_with_zstd(eval_members()),
}
ODD_VALUES = [None, True, -1, 0.5, 10**400, 1e308, "", "x", "\ud800", "[{}]", [], [[]], [None], {}]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) * isinstance(value, list))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mangled_value(document, rng):
    document = json.loads(json.dumps(document))
    for _ in range(rng.randint(1, 3)):
        if not (everywhere := list(places(document))):
            break
        (holder, key), (other, other_key) = rng.choices(everywhere, k=2)
        choice = rng.random()
        if choice < 0.2:
            del holder[key]
        else:
            value = other[other_key] if choice < 0.4 else rng.choice(ODD_VALUES)
            holder[key] = json.loads(json.dumps(value))
    return json.dumps(document)


def mangled_bytes(data, rng):
    start = rng.randrange(len(data))
    length = rng.choice([1, 1, 2, 4])
    end = rng.choice([start + length, start + length, start, len(data)])
    return data[:start] + rng.randbytes(length) + data[end:]


def check(read, content):
    """Whether any trial was read."""
    try:
        imported = read(content)
    except InputError as error:
        message = str(error)
    else:
        samples.assert_sound(imported)
        assert all("trace.json" in problem for problem in imported.problems)
        assert all(json.loads(line) for line in export_lines(imported.run, imported.trials))
        return True
    assert "trace.json" in message
    return False


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTS)
def test_values_of_the_wrong_type_never_crash_a_reader(read, name):
    rng = random.Random(name)
    readable = sum(check(read, mangled_value(DOCUMENTS[name], rng)) for _ in range(ROUNDS))
    assert readable > ROUNDS / 10  # Or the damage would stop at detection, and test little.


KEYS = sorted({key for _, key in places(list(DOCUMENTS.values())) if isinstance(key, str)})
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(KEYS) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)


@pytest.mark.slow
@settings(
    max_examples=150,
    deadline=None,
    database=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
@given(st.sampled_from(list(DOCUMENTS)), st.integers(0, 1000), ANY_JSON)
def test_any_json_alone_or_inside_a_trace_never_crashes_a_reader(read, name, place, value):
    check(read, json.dumps(value))
    document = json.loads(json.dumps(DOCUMENTS[name]))
    everywhere = list(places(document))
    holder, key = everywhere[place % len(everywhere)]
    holder[key] = value
    check(read, json.dumps(document))


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes_never_crash_a_reader(read, name):
    rng = random.Random(name)
    for _ in range(ROUNDS):
        check(read, mangled_bytes(FILES[name], rng))
