"""Text and CSV files as people save them, written files, and fingerprints."""

import pytest

from everyrun.files import changed_files, fingerprint, read_csv, read_text, write_file
from everyrun.records import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings_read_alike(tmp_path, encoding, newline):
    (tmp_path / "a").write_bytes(f"é{newline}b".encode(encoding))
    assert read_text(tmp_path / "a") == "é\nb"


@pytest.mark.parametrize(("encoding", "where"), [("cp1252", "a:2"), ("utf-16-le", "a")])
def test_an_unknown_encoding_is_never_guessed(tmp_path, encoding, where):
    (tmp_path / "a").write_bytes("a\né".encode(encoding))
    with pytest.raises(InputError, match=f"{where}.*Save the file as UTF-8"):
        read_text(tmp_path / "a")


def test_a_workbook_is_named_as_one(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(InputError, match="workbook"):
        read_text(tmp_path / "a.csv")


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "policy.md").touch()
    with pytest.raises(InputError, match=r'Did you mean "policy\.md"'):
        read_text(tmp_path / "polcy.md")


def test_a_write_that_fails_midway_leaves_the_old_file_and_no_other(tmp_path):
    def chunks():
        yield b"new"
        raise OSError(28, "No space left on device")

    write_file(tmp_path / "out", [b"old"])
    with pytest.raises(InputError, match="No space left"):
        write_file(tmp_path / "out", chunks())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.fixture
def rows(tmp_path):
    def rows(text, columns=("id", "full_name"), **options):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return [row.cells for row in read_csv(tmp_path / "a.csv", columns, **options)]

    return rows


@pytest.mark.parametrize(
    "text",
    [
        'id,full_name\n007,"Lee, Ana"\n',
        'id, full_name\n007, "Lee, Ana"\n',
        "ID; Full Name\n007;Lee, Ana",
        "sep=;\nfull-name;id;;\nLee, Ana;007;;\n;;;\n",
        "People, by id\n\nid\tfull_name\n\n007\tLee, Ana\n",
        "id;full\xa0name\n007;Lee, Ana\n\ufeffid;full\xa0name\n",
    ],
)
def test_a_spreadsheets_habits_change_nothing(rows, text):
    assert rows(text) == [{"id": "007", "full_name": "Lee, Ana"}]


def test_a_header_matches_however_its_accents_are_encoded(rows):
    assert rows("Anne\u0301e\n2026\n", ["ann\xe9e"]) == [{"ann\xe9e": "2026"}]


def test_columns_that_differ_only_in_spelling_keep_their_own_values(rows):
    assert rows("a-b,a_b\n1,2\n", ["a_b", "a-b"]) == [{"a-b": "1", "a_b": "2"}]


def test_a_misspelt_column_is_not_taken_for_another(rows):
    with pytest.raises(InputError, match=r'"FullName"\. Did you mean "full_name"'):
        rows("id,FullName\n1,Ana\n", others=True)


def test_other_columns_can_be_let_through(rows):
    assert rows("note,id\nx,1\n", others=True) == [{"id": "1"}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line is a header"),
        ("1,Ana\n", "no line is a header"),
        ("id,ful_name\n", ':1: .*Did you mean "full_name"'),
        ("id,ID\n", ":1: .*named twice"),
        ('id,full_name\n1,"two\nlines"\n2,Lee, Ana\n', ":4: .*Put quotes"),
        ('id,full_name\n1,Ana\n2,"Lee\n3,Bo\n', ":3: .*quote is not closed"),
    ],
)
def test_a_csv_that_could_be_misread_is_refused(rows, text, message):
    with pytest.raises(InputError, match=message):
        rows(text)


def test_a_fingerprint_follows_local_imports_and_nothing_else(tmp_path):
    def take():
        return fingerprint("s", tmp_path, [tmp_path / "tools.py"], git=False)

    (tmp_path / "shop").mkdir()
    (tmp_path / "tools.py").write_text("import json\nfrom shop import fees")
    (tmp_path / "shop/fees.py").write_text("from . import rates\nimport tools")
    (tmp_path / "shop/rates.py").write_text("RATE = 1")
    before = take()
    (tmp_path / "notes.py").write_text("unused = True")
    assert take() == before
    (tmp_path / "shop/rates.py").write_text("RATE = 2")
    assert take().hash != before.hash
    assert changed_files(before, take()) == ["shop/rates.py changed"]
