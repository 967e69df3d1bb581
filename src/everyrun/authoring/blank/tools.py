from sqlite3 import Connection

from everyrun import ToolError, tool


@tool
def get_order(db: Connection, order_id: int) -> dict[str, object]:
    """Look up an order's item, its price in cents and its status."""
    row = db.execute("SELECT item, cents, status FROM orders WHERE id = ?", (order_id,)).fetchone()
    if row is None:
        raise ToolError(f"There is no order {order_id}.")
    return {"item": row[0], "cents": row[1], "status": row[2]}


@tool
def cancel_order(db: Connection, order_id: int, refund_cents: int) -> str:
    """Cancel an order, and refund that many cents."""
    db.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", (order_id,))
    db.execute("INSERT INTO refunds (order_id, cents) VALUES (?, ?)", (order_id, refund_cents))
    return "cancelled"
