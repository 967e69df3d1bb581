"""Expectations that YAML cannot state."""

from datetime import datetime
from sqlite3 import Connection


def states_new_booking_numbers(db: Connection, now: datetime, said: list[str]) -> None:
    """The numbers are generated during the trial, so `says` cannot list them."""
    booked_at = now.isoformat(timespec="minutes")
    for (number,) in db.execute("SELECT id FROM bookings WHERE booked_at = ?", (booked_at,)):
        assert any(str(number) in message for message in said), f"never gave booking {number}"
