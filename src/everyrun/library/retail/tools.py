"""The shop's systems: customers, orders, payments and the help desk.

Like real back-office tools, these check that records exist and fit together, and know nothing of
the policy. A late return or a wrong fee goes through, and it is the grading that catches it.
"""

from datetime import datetime
from sqlite3 import Connection
from typing import Annotated, Any, Literal

from pydantic import Field

from everyrun import ToolError, tool

Row = dict[str, Any]
Cents = Annotated[int, Field(gt=0, description="The amount in cents.")]
Priority = Literal["normal", "high", "urgent"]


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
    columns, slots = ", ".join(row), ", ".join("?" * len(row))
    return db.execute(
        f"INSERT INTO {table} ({columns}) VALUES ({slots})", [*row.values()]
    ).lastrowid


# Customers


@tool
def get_customer(db: Connection, customer_id: int) -> Row:
    """Look up a customer's tier, saved addresses, payment methods and past returns."""
    returns = """
        SELECT returns.* FROM returns
        JOIN items ON items.id = item_id JOIN orders ON orders.id = order_id
        WHERE customer_id = ?
    """
    return find(db, "customers", customer_id) | {
        "addresses": select(db, "SELECT * FROM addresses WHERE customer_id = ?", customer_id),
        "payment_methods": select(
            db, "SELECT id, kind, status FROM payment_methods WHERE customer_id = ?", customer_id
        ),
        "returns": select(db, returns, customer_id),
    }


@tool
def save_address(
    db: Connection,
    customer_id: int,
    street: str,
    city: str,
    zip_code: Annotated[str, Field(pattern=r"^[0-9]{5}$")],
) -> Row:
    """Add an address to a customer's account. No order is changed."""
    find(db, "customers", customer_id)
    address_id = insert(
        db, "addresses", customer_id=customer_id, street=street, city=city, zip_code=zip_code
    )
    return {"address_id": address_id}


# Catalogue and orders


@tool
def search_products(db: Connection, text: str) -> list[Row]:
    """Find products, with today's price and stock, by part of a name or SKU, such as "tent"."""
    return select(db, "SELECT * FROM products WHERE name LIKE ?1 OR sku LIKE ?1", f"%{text}%")


@tool
def list_orders(db: Connection, customer_id: int) -> list[Row]:
    """List a customer's orders, with the SKUs in each."""
    find(db, "customers", customer_id)
    query = """
        SELECT orders.id, status, placed_on, group_concat(sku, ', ') AS skus
        FROM orders JOIN items ON order_id = orders.id
        WHERE customer_id = ? GROUP BY orders.id
    """
    return select(db, query, customer_id)


@tool
def get_order(db: Connection, order_id: int) -> Row:
    """Look up an order, its items, and every charge and refund on it."""
    items = """
        SELECT id, sku, name, variant, category, final_sale, paid_cents, cancelled,
               id IN (SELECT item_id FROM returns) AS returned
        FROM items JOIN products USING (sku) WHERE order_id = ?
    """
    return find(db, "orders", order_id) | {
        "items": select(db, items, order_id),
        "payments": select(
            db, "SELECT method_id, kind, cents, reason FROM payments WHERE order_id = ?", order_id
        ),
    }


@tool
def change_address(db: Connection, order_id: int, address_id: int) -> str:
    """Send an order to another of the customer's saved addresses."""
    order = find(db, "orders", order_id)
    if find(db, "addresses", address_id)["customer_id"] != order["customer_id"]:
        raise ToolError(f"Address {address_id} belongs to another customer.")
    db.execute("UPDATE orders SET address_id = ? WHERE id = ?", (address_id, order_id))
    return "changed"


@tool
def cancel_item(db: Connection, item_id: str) -> str:
    """Cancel one item. Cancelling the last one cancels the order. No money moves."""
    order_id = find(db, "items", item_id)["order_id"]
    db.execute("UPDATE items SET cancelled = 1 WHERE id = ?", (item_id,))
    if select(db, "SELECT id FROM items WHERE order_id = ? AND NOT cancelled", order_id):
        return "item cancelled"
    db.execute("UPDATE orders SET status = 'cancelled' WHERE id = ?", (order_id,))
    return "item and order cancelled"


@tool
def mark_lost(db: Connection, order_id: int) -> str:
    """Record that an order was lost in transit. No money moves."""
    find(db, "orders", order_id)
    db.execute("UPDATE orders SET status = 'lost' WHERE id = ?", (order_id,))
    return "marked lost"


@tool
def record_return(
    db: Connection,
    now: datetime,
    item_id: str,
    reason: Literal["changed_mind", "exchange", "faulty"],
    send_back: Annotated[bool, Field(description="Whether the customer must send the item back.")],
    replacement_sku: Annotated[str | None, Field(description="What to ship, if anything.")] = None,
) -> str:
    """Record the return of one item, and ship its replacement if it has one. No money moves."""
    find(db, "items", item_id)
    if select(db, "SELECT item_id FROM returns WHERE item_id = ?", item_id):
        raise ToolError(f"Item {item_id} has already been returned.")
    if replacement_sku:
        if not find(db, "products", replacement_sku, key="sku")["stock"]:
            raise ToolError(f"{replacement_sku} is out of stock.")
        db.execute("UPDATE products SET stock = stock - 1 WHERE sku = ?", (replacement_sku,))
    insert(
        db,
        "returns",
        item_id=item_id,
        reason=reason,
        send_back=send_back,
        replacement_sku=replacement_sku or None,
        created_on=now.date().isoformat(),
    )
    return "recorded"


# Payments


def pay(db: Connection, kind: str, order_id: int, method_id: str, cents: int, reason: str) -> None:
    order = find(db, "orders", order_id)
    if find(db, "payment_methods", method_id)["customer_id"] != order["customer_id"]:
        raise ToolError(f"{method_id} belongs to another customer.")
    insert(
        db,
        "payments",
        order_id=order_id,
        method_id=method_id,
        kind=kind,
        cents=cents,
        reason=reason,
    )


@tool
def refund(
    db: Connection,
    order_id: int,
    method_id: str,
    cents: Cents,
    reason: Annotated[
        Literal["cancellation", "return", "exchange", "lost", "price_drop", "late_delivery"],
        Field(description='Use "return" for faulty items too.'),
    ],
) -> str:
    """Refund money on an order, to one of the customer's cards or to their store credit."""
    pay(db, "refund", order_id, method_id, cents, reason)
    return "refunded"


@tool
def charge_difference(db: Connection, order_id: int, method_id: str, cents: Cents) -> str:
    """Charge the extra cost of an exchange to one of the customer's payment methods."""
    pay(db, "charge", order_id, method_id, cents, "exchange")
    return "charged"


# Help desk


@tool
def list_tickets(db: Connection, customer_id: int) -> list[Row]:
    """List the tickets on a customer's orders, open and closed."""
    find(db, "customers", customer_id)
    query = "SELECT * FROM tickets WHERE order_id IN (SELECT id FROM orders WHERE customer_id = ?)"
    return select(db, query, customer_id)


@tool
def open_ticket(
    db: Connection,
    order_id: int,
    queue: Literal["carrier_claim", "fraud_review", "returns_review", "safety", "warranty"],
    priority: Priority,
    summary: str,
) -> Row:
    """Hand a matter to a specialist team."""
    find(db, "orders", order_id)
    ticket_id = insert(
        db, "tickets", order_id=order_id, queue=queue, priority=priority, summary=summary
    )
    return {"ticket_id": ticket_id}


@tool
def set_priority(db: Connection, ticket_id: int, priority: Priority) -> str:
    """Change a ticket's priority."""
    find(db, "tickets", ticket_id)
    db.execute("UPDATE tickets SET priority = ? WHERE id = ?", (priority, ticket_id))
    return "changed"


@tool
def log_denial(
    db: Connection,
    order_id: int,
    reason: Literal[
        "already_shipped", "final_sale", "not_eligible", "outside_window", "personalised"
    ],
) -> str:
    """Record that a request about an order was denied."""
    find(db, "orders", order_id)
    insert(db, "denials", order_id=order_id, reason=reason)
    return "logged"
