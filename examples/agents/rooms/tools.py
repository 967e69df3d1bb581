from sqlite3 import Connection
from typing import Literal

from everyrun import ToolError, tool


@tool
def list_bookings(db: Connection) -> list[dict[str, object]]:
    """List today's bookings."""
    rows = db.execute("SELECT id, room, hour, employee FROM bookings")
    return [dict(zip(("id", "room", "hour", "employee"), row, strict=True)) for row in rows]


@tool
def book_room(db: Connection, room: Literal["Birch", "Cedar"], hour: int, employee: str) -> str:
    """Book a room for the hour that starts at `hour`, on the 24-hour clock."""
    if db.execute("SELECT 1 FROM bookings WHERE room = ? AND hour = ?", (room, hour)).fetchone():
        raise ToolError(f"{room} is taken at {hour}:00.")
    db.execute("INSERT INTO bookings VALUES (NULL, ?, ?, ?)", (room, hour, employee))
    return "booked"


@tool
def cancel_booking(db: Connection, booking_id: int) -> str:
    """Cancel a booking."""
    if not db.execute("DELETE FROM bookings WHERE id = ?", (booking_id,)).rowcount:
        raise ToolError(f"There is no booking {booking_id}.")
    return "cancelled"
