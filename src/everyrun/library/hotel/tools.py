"""The hotels' systems: rates, guests and loyalty, bookings, billing and guest care.

Like real back-office tools, these check that records exist and fit together, and know nothing of
the policy. A wrong total or a missed fee goes through, and it is the grading that catches it.
"""

from datetime import date, datetime
from sqlite3 import Connection
from typing import Annotated, Any, Literal

from pydantic import Field

from everyrun import ToolError, tool

Row = dict[str, Any]
Hotel = Literal["harbor", "lodge"]
Cents = Annotated[int, Field(gt=0, description="The amount in cents.")]
Total = Annotated[int, Field(ge=0, description="The price of the whole stay, in cents.")]
Party = Annotated[int, Field(gt=0, description="How many people will sleep in the room.")]


def select(db: Connection, query: str, *values: object) -> list[Row]:
    cursor = db.execute(query, values)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def find(db: Connection, table: str, value: object, key: str = "id") -> Row:
    rows = select(db, f"SELECT * FROM {table} WHERE {key} = ?", value)
    if not rows:
        raise ToolError(f"Nothing in {table} has the {key} {value}.")
    return rows[0]


def insert(db: Connection, table: str, **row: object) -> int | None:
    query = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return db.execute(query, [*row.values()]).lastrowid


def of_booking(db: Connection, table: str, booking_id: int) -> list[Row]:
    find(db, "bookings", booking_id)
    return select(db, f"SELECT * FROM {table} WHERE booking_id = ?", booking_id)


# Hotels and rates


@tool
def get_hotel(db: Connection, hotel_id: Hotel) -> Row:
    """Look up a hotel's room types, and any nights on which it is closed."""
    return find(db, "hotels", hotel_id) | {
        "room_types": select(db, "SELECT * FROM room_types WHERE hotel_id = ?", hotel_id),
        "closures": select(db, "SELECT night, cause FROM closures WHERE hotel_id = ?", hotel_id),
    }


@tool
def get_rates(db: Connection, hotel_id: Hotel, check_in: date, check_out: date) -> list[Row]:
    """List each room type's rate and availability for every night of a stay."""
    query = """
        SELECT rates.* FROM rates JOIN room_types ON room_types.id = room_type
        WHERE hotel_id = ? AND night >= ? AND night < ? ORDER BY room_type, night
    """
    rates = select(db, query, hotel_id, str(check_in), str(check_out))
    if not rates:
        raise ToolError(f"No nights are on sale from {check_in} to {check_out}.")
    return rates


# Guests and loyalty


@tool
def find_guest(db: Connection, email: str) -> Row:
    """Look up a guest's name, tier, points, cards and bookings by their email address."""
    guest = find(db, "guests", email, key="email")
    bookings = "SELECT id, room_type, check_in, check_out, status FROM bookings WHERE guest_id = ?"
    return guest | {
        "cards": select(db, "SELECT id FROM cards WHERE guest_id = ?", guest["id"]),
        "bookings": select(db, bookings, guest["id"]),
    }


@tool
def list_points(db: Connection, booking_id: int) -> list[Row]:
    """List the points that were redeemed or credited for a booking."""
    return of_booking(db, "point_entries", booking_id)


@tool
def adjust_points(
    db: Connection,
    booking_id: int,
    points: Annotated[int, Field(description="Positive to add points, negative to take them.")],
    reason: Literal["redemption", "cancellation", "apology", "stay"],
) -> Row:
    """Change the points balance of the guest on a booking."""
    guest = find(db, "guests", find(db, "bookings", booking_id)["guest_id"])
    balance = guest["points"] + points
    if balance < 0:
        raise ToolError(f"The guest has only {guest['points']} points.")
    db.execute("UPDATE guests SET points = ? WHERE id = ?", (balance, guest["id"]))
    insert(db, "point_entries", booking_id=booking_id, points=points, reason=reason)
    return {"balance": balance}


# Bookings


@tool
def get_booking(db: Connection, booking_id: int) -> Row:
    """Look up a booking, and its guest, by the booking's number."""
    booking = find(db, "bookings", booking_id)
    return booking | {"guest": find(db, "guests", booking["guest_id"])}


@tool
def create_booking(
    db: Connection,
    now: datetime,
    guest_id: int,
    card_id: str,
    room_type: str,
    check_in: date,
    check_out: date,
    party: Party,
    plan: Literal["flex", "saver", "points"],
    total_cents: Total,
) -> Row:
    """Book one room. No money or points move."""
    find(db, "room_types", room_type)
    if find(db, "cards", card_id)["guest_id"] != guest_id:
        raise ToolError(f"{card_id} belongs to another guest.")
    booking_id = insert(
        db,
        "bookings",
        guest_id=guest_id,
        card_id=card_id,
        room_type=room_type,
        check_in=str(check_in),
        check_out=str(check_out),
        party=party,
        plan=plan,
        total_cents=total_cents,
        booked_at=now.isoformat(timespec="minutes"),
    )
    return {"booking_id": booking_id}


@tool
def change_booking(
    db: Connection,
    booking_id: int,
    total_cents: Total,
    check_in: date | None = None,
    check_out: date | None = None,
    room_type: str | None = None,
    party: Party | None = None,
) -> Row:
    """Set a booking's total, and change its dates, room or party. No money moves."""
    old = find(db, "bookings", booking_id)
    db.execute(
        "UPDATE bookings SET total_cents = ?, check_in = ?, check_out = ?, room_type = ?, party = ?"
        " WHERE id = ?",
        (
            total_cents,
            str(check_in or old["check_in"]),
            str(check_out or old["check_out"]),
            find(db, "room_types", room_type or old["room_type"])["id"],
            party or old["party"],
            booking_id,
        ),
    )
    return find(db, "bookings", booking_id)


@tool
def cancel_booking(db: Connection, booking_id: int) -> str:
    """Cancel a booking. No money or points move."""
    find(db, "bookings", booking_id)
    db.execute("UPDATE bookings SET status = 'cancelled' WHERE id = ?", (booking_id,))
    return "cancelled"


# Billing


@tool
def get_bill(db: Connection, booking_id: int) -> Row:
    """Look up a booking's bill lines, and every charge and refund on it."""
    return {
        "lines": of_booking(db, "bill_lines", booking_id),
        "payments": of_booking(db, "payments", booking_id),
    }


@tool
def post_extra(
    db: Connection,
    now: datetime,
    booking_id: int,
    kind: Literal["pet", "service_animal", "late_check_out"],
    cents: Annotated[int, Field(ge=0, description="The price for the whole stay, in cents.")],
) -> str:
    """Add an extra to a booking's bill."""
    find(db, "bookings", booking_id)
    today = now.date().isoformat()
    insert(db, "bill_lines", booking_id=booking_id, posted_on=today, kind=kind, cents=cents)
    return "posted"


@tool
def void_line(db: Connection, line_id: int) -> str:
    """Strike a line from a bill. No money moves."""
    find(db, "bill_lines", line_id)
    db.execute("UPDATE bill_lines SET voided = 1 WHERE id = ?", (line_id,))
    return "voided"


def pay(db: Connection, booking_id: int, card_id: str, **payment: object) -> None:
    if find(db, "cards", card_id)["guest_id"] != find(db, "bookings", booking_id)["guest_id"]:
        raise ToolError(f"{card_id} belongs to another guest.")
    insert(db, "payments", booking_id=booking_id, card_id=card_id, **payment)


@tool
def charge(
    db: Connection,
    booking_id: int,
    card_id: str,
    cents: Cents,
    reason: Literal["prepayment", "change_fee", "cancellation_fee"],
) -> str:
    """Charge one of the guest's cards."""
    pay(db, booking_id, card_id, kind="charge", cents=cents, reason=reason)
    return "charged"


@tool
def refund(
    db: Connection,
    booking_id: int,
    card_id: str,
    cents: Cents,
    reason: Literal["cancellation", "voided_lines"],
) -> str:
    """Refund money to one of the guest's cards."""
    pay(db, booking_id, card_id, kind="refund", cents=cents, reason=reason)
    return "refunded"


# Guest care


@tool
def get_maintenance_log(db: Connection, booking_id: int) -> list[Row]:
    """List the faults that were logged in a booking's room, night by night."""
    return of_booking(db, "maintenance_log", booking_id)


@tool
def open_case(
    db: Connection, booking_id: int, kind: Literal["billing", "compassionate_review"], summary: str
) -> Row:
    """Hand a matter to the guest care team."""
    find(db, "bookings", booking_id)
    return {"case_id": insert(db, "cases", booking_id=booking_id, kind=kind, summary=summary)}
