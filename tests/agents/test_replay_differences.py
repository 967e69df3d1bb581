from datetime import UTC, datetime, timedelta

import pytest

from everyrun.agents.replay.differences import Differences
from everyrun.records import Change, Ignored, Trial

NOW = datetime(2026, 6, 17, 12, 30, 7, tzinfo=UTC)
THEN = NOW - timedelta(days=9, hours=3)


class StoppedClock(datetime):
    @classmethod
    def now(cls, tz=None):
        return NOW.astimezone(tz)


@pytest.fixture
def differences(monkeypatch):
    monkeypatch.setattr("everyrun.agents.replay.differences.datetime", StoppedClock)
    recorded = Trial(suite="s", task="t", started_at=THEN.isoformat(), seconds=5)
    found = Differences(recorded, Ignored())
    found.note([Change("orders", None, {"id": 18, "card": "card_456"}, {"id": 18})])
    return found


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Made re_3f9a1c2b.", "Made re_90817263."),
        ('{"order_id": 17, "n": 1.0}', '{"n": 1, "order_id": 18}'),
        (f"at {THEN:%F %T}", f"at {NOW:%F %T}"),
        (f"until {THEN + timedelta(30):%FT%TZ}", f"until {NOW + timedelta(30):%FT%TZ}"),
        (f"Today is {THEN:%A, %F}.", f"Today is {NOW:%A, %F}."),
    ],
)
def test_new_ids_and_the_clock_are_no_difference(differences, old, new):
    assert differences.between(old, new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{"cents": 17}', '{"cents": 18}'),
        ("Paid by card_123.", "Paid by card_456."),
        ("Order W1234567, credit_card_44214860", "Order W1234567, credit_card_75002170"),
        ("Leaves 2024-05-20T10:00:00", "Leaves 2024-05-20T11:00:00"),
        ("Leaves 2024-05-20", "Leaves 2024-05-21"),
    ],
)
def test_other_values_are_a_difference(differences, old, new):
    assert len(differences.between(old, new)) == 1


def test_a_short_id_is_carried_only_where_an_id_is_asked_for(differences):
    differences.between('{"id": 17}', '{"id": 18}')

    assert differences.carried({"order_id": 17, "cents": 17}) == {"order_id": 18, "cents": 17}


def test_an_id_is_learnt_from_a_text_that_differs_before_it(differences):
    assert differences.between("Held as a1b2c3d4e5.", "Done! Held as 0f0f0f0f0f.")
    assert differences.carried({"note": "see a1b2c3d4e5"}) == {"note": "see 0f0f0f0f0f"}
