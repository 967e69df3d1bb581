"""`everyrun accept`, on a shop whose tools write times and random ids."""

import json
import shutil
import sqlite3
import textwrap
import time
import uuid
from itertools import count

import pytest
from support.suites import cli
from typer.testing import CliRunner

import everyrun
from everyrun.cli import app
from everyrun.files import read_yaml

SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, cents INTEGER, status TEXT, updated_at TEXT);
CREATE TABLE refunds (
    id INTEGER PRIMARY KEY, order_id INTEGER REFERENCES orders, cents INTEGER, reference TEXT,
    note TEXT, created_at TEXT DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE lines (id INTEGER PRIMARY KEY, refund_id INTEGER REFERENCES refunds, extra JSON);
INSERT INTO orders VALUES (7, 4500, 'paid', NULL), (8, 3200, 'paid', NULL);
"""
SUITE = """
backend: {type: sqlite, setup: [schema.sql], ignore: [refunds.id]}
invariants: {no-overpay: SELECT id FROM refunds WHERE cents > 5000}
tasks: [tasks.yaml]
"""
TASK = """\
# Refunds
-   id: refund    # the usual one
    draft: true
    request:   'Refund order 7.'
    expect:
        says: [ done ]   # as the policy asks

# The end
"""
FAMILY = """\
- id: refund
  draft: true
  for_each: SELECT id FROM orders
  request: Refund order {{ id }}.
"""


@pytest.fixture
def shop(tmp_path):
    for name, text in {"schema.sql": SCHEMA, "suite.yaml": SUITE, "tasks.yaml": TASK}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def play(shop, cents=(4500, 4500), notes=("ok",), extra=None, reply="Done.", **options):
    """A trial for each amount, by an agent with its own connection."""
    numbers = count()

    def agent(conversation):
        number, order = next(numbers), int(conversation.messages[0]["content"][-2])
        db = sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))
        with db:
            db.execute(
                "UPDATE orders SET status = 'refunded', updated_at = datetime('now') WHERE id = ?",
                [order],
            )
            row = order, cents[number % len(cents)], str(uuid.uuid4()), notes[number % len(notes)]
            new = db.execute(
                "INSERT INTO refunds (order_id, cents, reference, note) VALUES (?, ?, ?, ?)", row
            )
            if extra:
                db.execute("INSERT INTO lines VALUES (NULL, ?, ?)", [new.lastrowid, extra])
        db.close()
        return reply

    return everyrun.run(shop, agent=agent, trials=len(cents), jobs=1, **options).summary.trials


def tasks(shop):
    return (shop / "tasks.yaml").read_text()


def answering(answers, *arguments):
    return CliRunner().invoke(app, ["accept", *arguments], input=answers, catch_exceptions=False)


@pytest.mark.slow
def test_it_writes_the_rows_without_times_and_ids_and_changes_nothing_else(shop):
    play(shop)
    (shop / "tasks.yaml").chmod(0o600)

    assert cli("accept", "latest", "--yes").status == 0

    changes = """\
        changes:
          - {update: orders, where: {id: 7}, set: {status: refunded, updated_at: {$any: not-null}}}
          - {insert: refunds, row: {order_id: 7, cents: 4500, reference: *, note: ok, @}}
""".replace("@", "created_at: *").replace("*", "{$any: not-null}")
    assert tasks(shop) == TASK.replace("    draft: true\n", "").replace(
        "asks\n", "asks\n" + changes
    )
    assert (shop / "tasks.yaml").stat().st_mode & 0o777 == 0o600
    assert cli("regrade", "latest", "--json").json["trials"]["passed"] == 2
    again = play(shop, cents=(4500, 4499))
    assert (again.passed, again.failed) == (1, 1)


@pytest.mark.slow
def test_what_it_writes_passes_check(shop):
    unique = "CREATE UNIQUE INDEX one ON refunds (reference);"
    old = "INSERT INTO refunds (reference) VALUES ('a');"
    (shop / "schema.sql").write_text(SCHEMA + unique + old)
    play(shop)
    cli("accept", "latest", "--yes")

    report = cli("check", shop, "--json").json

    assert (report["findings"], report["verified_by_expected_rows"]) == ([], ["refund"])


@pytest.mark.parametrize("unit", [10**6, 10**9])
def test_an_epoch_in_small_units_is_left_out_and_an_old_one_is_kept(shop, unit):
    play(shop, cents=[4500], extra=json.dumps({"at": int(time.time() * unit), "due": 10**9 * unit}))

    assert cli("accept", "latest", "--yes").status == 0
    assert f"{{at: {{$any: not-null}}, due: {10**9 * unit}}}" in tasks(shop)


@pytest.mark.slow
def test_it_shows_the_rows_and_writes_only_after_a_yes(shop):
    play(shop)

    for answer in ("", "n\n"):
        declined = answering(answer)
        assert (declined.exit_code, "cents: 4500" in declined.stdout, tasks(shop)) == (
            1,
            True,
            TASK,
        )
    assert (answering("y\n").exit_code, "cents: 4500" in tasks(shop)) == (0, True)


def test_an_amount_that_differs_in_every_trial_is_a_disagreement(shop):
    play(shop, cents=(45, 4500, 450))

    unpicked = cli("accept", "--yes")

    assert (unpicked.status, "in 3 groups" in unpicked.out, tasks(shop)) == (1, True, TASK)
    assert answering("1\ny\n").exit_code == 0
    assert "cents: 4500," in tasks(shop)


@pytest.mark.parametrize(
    ("notes", "status"),
    [
        (["It came broken", "Broken when it came", "The item arrived broken"], 0),
        (["damaged", "late", "unwanted"], 1),
        (["Ship to 12 Elm Road", "Ship to 14 Elm Road", "Ship to 21 Elm Road"], 1),
    ],
)
def test_only_free_text_is_left_out_for_varying(shop, notes, status):
    play(shop, cents=[4500] * 3, notes=notes)

    assert cli("accept", "--yes").status == status
    assert cli("accept", "latest", "refund", "--yes", "--leave-out", "refunds.note").status == 0
    assert "note: {$any: true}" in tasks(shop)


@pytest.mark.parametrize(
    ("played", "edit", "why"),
    [
        ({"cents": [9000]}, "", 'broke "no-overpay"'),
        ({"reply": "Done, idiot."}, "never_says: [idiot]\n        says", "`never_says`"),
        ({"reply": "Hm."}, "", "`says`"),
        ({}, "check: checks.py:down\n        says", "cannot be graded"),
    ],
)
def test_a_trial_that_fails_another_check_is_refused(shop, played, edit, why):
    play(shop, **played)
    (shop / "checks.py").write_text("def down():\n    raise ConnectionError('down')")
    (shop / "tasks.yaml").write_text(text := TASK.replace("says", edit or "says"))

    refused = cli("accept", "latest", "refund", 0, "--yes")

    assert (refused.status, why in refused.err, tasks(shop)) == (1, True, text)


@pytest.mark.slow
def test_text_around_a_new_id_must_stay_the_same(shop):
    def notes(*amounts):
        return [f"$ {amount} (.*), see {uuid.uuid4()}" for amount in amounts]

    play(shop, cents=[4500] * 3, notes=notes("45.00", "45.00", "46.00"))

    accepted = cli("accept", "latest", "refund", 0, "--yes", "--json").json["accepted"]

    again = play(shop, notes=notes("45.00", "45x00"))
    assert (accepted[0]["trials"], again.passed, again.failed) == ([0, 1], 1, 1)


def test_an_errored_trial_is_refused(shop):
    (shop / "checks.py").write_text("def down():\n    raise ConnectionError('down')")
    (shop / "tasks.yaml").write_text(TASK.replace("says: [ done ]", "check: checks.py:down"))
    play(shop, cents=[4500])
    (shop / "tasks.yaml").write_text(TASK)

    assert "it errored" in cli("accept", "--yes").err
    assert tasks(shop) == TASK


@pytest.mark.parametrize("name", ["tasks.yaml", "schema.sql"])
def test_a_trial_of_a_task_that_has_changed_is_refused(shop, name):
    play(shop, cents=[4500])
    text = (shop / name).read_text()
    (shop / name).write_text(text.replace("order 7", "order 8").replace("4500", "4400"))

    refused = cli("accept", "--yes")

    assert (refused.status, "has changed since" in refused.err) == (1, True)


@pytest.mark.slow
def test_a_family_is_accepted_member_by_member_and_a_value_stays_a_value(shop, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "sk-live-4f9a8b7c6d5e4f3a2b1c")
    (shop / "tasks.yaml").write_text(FAMILY)
    odd = {
        "notes": ["{{ 7*7 }}'; -- #1,000"],
        "extra": f'{{"a": {{"$any": true}}, "k": "{secret}"}}',
    }
    play(shop, **odd)

    assert cli("accept", "latest", "refund:7", "--yes").status == 0
    half = play(shop, **odd)
    assert cli("accept", "--yes").status == 0

    assert (half.passed, half.unscored, play(shop, **odd).passed) == (2, 2, 4)
    assert "draft: true" not in tasks(shop)
    assert "redacted" not in tasks(shop)
    assert secret not in tasks(shop)
    assert tasks(shop).count("new-1") == 4
    assert play(shop, **odd | {"extra": '{"a": 5, "k": "x"}'}).failed == 4


@pytest.mark.parametrize(
    "text",
    [
        "- {id: refund, request: Refund order 7., draft: true}",
        "- {id: refund, request: Refund order 7.,  # a\n   draft: true  # b\n  }\n",
        "- {draft: true, id: refund, request: Refund order 7., expect: {}}\n",
        "- draft: true  # why\n  id: refund\n  request: >-\n    Refund order 7.\n\n# end\n",
        "\ufeff- id: refund\r\n  request: Refund order 7.\r\n  expect:\r\n  draft: true\r\n",
        "- {id: a, request: hi, expect: &e {changes: [], says: done}}\n"
        "- id: refund\n  request: Refund order 7.\n  draft: true\n  expect: *e  # shared\n",
        "- id: refund\n  request: Refund order 7.\n  draft: true\n  expect:\n    changes:\n"
        "    - delete: orders\n      where: {id: 7}\n    # kept\n    says: done\n",
        "- id: refund\n  draft: true\t\n  tags: [why?]\n  request: Refund order 7.\n---\n",
        "- id: refund\n  draft: true\n  request: Refund order 7.\n  description: |\n    The end",
        "- id: refund\n  request: Refund order 7.\n  draft: true\n  expect:\n    changes:  # a\n"
        "    # b\n    - delete: orders  # c\n      where: {id: 8}\n",
    ],
)
def test_any_layout_keeps_its_comments_and_newlines(shop, text):
    (shop / "tasks.yaml").write_bytes(text.encode())
    play(shop, tasks=["refund"])

    assert cli("accept", "--yes").status == 0

    new = (shop / "tasks.yaml").read_bytes().decode()
    assert len(read_yaml(shop / "tasks.yaml").data[-1]["expect"]["changes"]) == 2
    assert (new.count("#"), new[0], "draft" in new) == (text.count("#"), text[0], False)
    assert new.count("\r\n") == new.count("\n") * ("\r" in text)


def test_a_file_of_json_stays_json(shop):
    task = {"id": "refund", "draft": True, "request": "Refund order 7."}
    (shop / "tasks.yaml").write_text(json.dumps([task], indent="\t"))
    play(shop)

    assert cli("accept", "--yes").status == 0

    assert len(json.loads(tasks(shop))[0]["expect"]["changes"]) == 2


def test_an_edit_that_an_alias_would_spread_is_put_back(shop):
    text = textwrap.dedent("""\
        - {id: refund, draft: true, request: Refund order 7., expect: &e {says: done}}
        - {id: other, draft: true, request: Refund order 8., expect: *e}
    """)
    (shop / "tasks.yaml").write_text(text)
    play(shop)

    refused = cli("accept", "latest", "refund", "--yes")

    assert (refused.status, "anchor" in refused.err, tasks(shop)) == (2, True, text)


@pytest.mark.parametrize("command", [["accept", "latest", "--yes"], ["replay", "latest"]])
def test_in_a_copied_project_the_originals_files_are_not_used_unasked(
    shop, command, tmp_path_factory, monkeypatch
):
    monkeypatch.chdir(shop)
    play(shop)
    copy = shutil.copytree(shop, tmp_path_factory.mktemp("copy") / shop.name)
    monkeypatch.chdir(copy)

    refused = cli(*command)
    accepted = cli("accept", "latest", "--yes", "--suite", ".")

    assert (refused.status, accepted.status) == (2, 0)
    assert "--suite" in refused.err
    assert (shop / "tasks.yaml").read_text() == TASK != (copy / "tasks.yaml").read_text()
