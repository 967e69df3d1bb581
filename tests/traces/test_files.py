import gzip
import io
import json
import struct
import tracemalloc
import zipfile
import zlib

import pytest
import zstandard
from traces import samples
from traces.samples import CHAT, lines, said, say, tau

from everyrun.records import InputError
from everyrun.traces import read_traces

RECORDS = [tau(0), tau(1), tau(2)]
LAYOUTS = {
    "lines": lines(*RECORDS),
    "array": json.dumps(RECORDS, ensure_ascii=False, indent=1),
    "documents": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
}
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "crlf and blank lines": lambda text: ("\n" + text).replace("\n", "\r\n\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "zstd": lambda text: zstandard.compress(text.encode()),
}


def tasks(imported):
    return [trial.task for trial in imported.trials]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_reads_the_same_however_it_was_saved(read, layout, saved):
    imported = read(SAVED[saved](LAYOUTS[layout]), "résultats.txt")
    assert (tasks(imported), imported.problems) == (["0", "1", "2"], [])
    assert said(imported.trials[2]) == samples.CONVERSATION


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_another_encoding_is_refused_and_never_guessed(read, encoding):
    with pytest.raises(InputError, match="Save the file as UTF-8"):
        read(LAYOUTS["lines"].encode(encoding))


def test_an_empty_row_among_observations_costs_only_itself(read):
    row = {"id": "o", "traceId": "t", "type": "GENERATION", "input": "Hi.", "output": "Hello."}
    assert tasks(read({"data": [row, []]})) == ["t"]


def test_a_unicode_line_separator_does_not_end_a_line(read):
    imported = read(lines(tau(traj=[say("user", "a\u2028b\x85c")]), tau(1)))
    assert imported.trials[0].steps[0].text == "a\u2028b\x85c"


def test_bad_lines_are_reported_by_number_and_the_rest_are_read(read, tmp_path):
    text = '{"task_id": \n' + lines(tau(0), {"a": 1}, tau(traj=[3]), tau(None), tau(1))
    imported = read(text.encode() + b'{"x": "\xe9"}\n', "t.jsonl")
    assert tasks(imported) == ["0", "1"]
    assert sorted(p.removeprefix(f"{tmp_path}/") for p in imported.problems) == [
        "t.jsonl:1: not valid JSON at column 12: expecting value",
        't.jsonl:3: not a trace: found an object with the keys "a"',
        "t.jsonl:4: /traj/0 should be a message with a role, but is a number",
        't.jsonl:5: "task_id" should be an id, but is missing or null',
        "t.jsonl:7: not UTF-8 text at column 8. Save the file as UTF-8",
    ]


def test_an_item_that_is_nested_too_deeply_costs_only_itself(read):
    imported = read([tau(0, deep=json.loads("[" * 100 + "]" * 100)), tau(1)])
    assert tasks(imported) == ["1"]
    assert "trace.json[0]: nested more than 100 levels" in imported.problems[0]


def test_a_bad_item_is_reported_by_index(read):
    imported = read([tau(0), tau(1, reward="yes")])
    assert tasks(imported) == ["0"]
    assert "trace.json[1]: the verdict should be a number" in imported.problems[0]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_that_was_cut_off_gives_its_whole_records(read, layout):
    imported = read(LAYOUTS[layout][:-30])
    assert (tasks(imported), len(imported.problems)) == (["0", "1"], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"rows": [], "total": 0}, 'unknown format: found an object with the keys "rows", "total"'),
        ("id,score\n1,2\n", "not JSON"),
        ("", "is empty"),
        (gzip.compress(b"[1, 2, 3]")[:-9], "damaged archive"),
        ("[" * 100_000, "nested more than 100 levels"),
        ("[" * 102 + "]" * 102, "nested more than 100 levels"),
    ],
    ids=["unknown", "csv", "empty", "damaged", "bottomless", "deep"],
)
def test_a_file_with_no_trace_says_what_was_found(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_path_is_named(save, tmp_path):
    with pytest.raises(InputError, match=r"gone\.json: no such file"):
        read_traces([save(CHAT), tmp_path / "gone.json"])


def test_a_folders_other_files_are_warnings_and_a_damaged_trace_is_a_problem(save, tmp_path):
    named = save(gzip.compress(json.dumps(CHAT).encode()), "runs/one.json.gz")
    save([{"trajectory_id": "one", "failures": []}], "labels.json")
    save("[a link](there)", "README.md")
    save(b"\x89PNG", "plot.png")
    save(CHAT, ".cache/two.json")
    save('{"messages": [', "cut.json")
    imported = read_traces([tmp_path, named])
    assert tasks(imported) == ["one"]
    assert len(imported.run.warnings) == 3
    assert ["cut.json:1" in problem for problem in imported.problems] == [True]


def eval_members(**changes):
    members = {"header.json": samples.inspect_log()} | {
        f"samples/{id}_epoch_{epoch}.json": samples.inspect_sample(id=id, epoch=epoch)
        for id in (10, 2)
        for epoch in (2, 1)
    }
    return {name: json.dumps(value).encode() for name, value in members.items()} | changes


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=6) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def zipped_with_zstd(members):
    """By hand, as zipfile cannot write method 93. Each member is two frames, as long ones are."""
    body = directory = b""
    for name, data in members.items():
        packed = zstandard.compress(data[:9]) + zstandard.compress(data[9:])
        sizes = zlib.crc32(data), len(packed), len(data), len(name), 0
        shared = struct.pack("<5H3L2H", 63, 0, 93, 0, 33, *sizes)
        directory += b"PK\1\2?\0" + shared + struct.pack("<3H2L", 0, 0, 0, 0, len(body))
        directory += name.encode()
        body += b"PK\3\4" + shared + name.encode() + packed
    count = len(members)
    end = struct.pack("<4H2LH", 0, 0, count, count, len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


@pytest.mark.parametrize("pack", [zipped, zipped_with_zstd])
def test_an_eval_archive_gives_its_sound_samples_in_order(read, pack):
    imported = read(pack(eval_members(**{"samples/3_epoch_1.json": b"{"})), "log.eval")
    assert [t.key[1::2] for t in imported.trials] == [("2", 0), ("2", 1), ("10", 0), ("10", 1)]
    assert said(imported.trials[0]) == samples.CONVERSATION
    assert (imported.run.options.model, imported.run.options.trials) == ("m", 2)
    assert ["samples/3_epoch_1.json" in problem for problem in imported.problems] == [True]


def test_another_zip_is_refused_by_its_contents(read):
    with pytest.raises(InputError, match=r'zip archive of "a\.txt"'):
        read(zipped({"a.txt": b""}), "logs.zip")


def oversized_eval(megabyte):
    return zipped_with_zstd(eval_members(**{"samples/big.json": megabyte * 70}))


@pytest.mark.parametrize(
    "pack",
    [lambda data: gzip.compress(data) * 900, lambda d: zstandard.compress(d) * 900, oversized_eval],
    ids=["gzip", "zstd", "eval"],
)
def test_an_archive_that_expands_too_far_is_refused_in_little_memory(save, pack, monkeypatch):
    monkeypatch.setattr("everyrun.traces.files.MAX_EXPANSION", 50)
    path = save(pack(b" " * 2**20))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="times its size"):
            read_traces([path])
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_file_over_the_limit_is_refused_unread(save):
    path = save("")
    with path.open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="limit of 1024 MiB"):
        read_traces([path])


def test_endless_bad_lines_end_the_reading(read):
    imported = read(lines(tau()) + "x\n" * 50_000)
    assert len(imported.problems) == 10_001
    assert "the rest was not read" in imported.problems[-1]
