"""The shop's own models and tools. They know nothing of everyrun."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID, uuid4

import httpx
from sqlalchemy import DateTime, Engine, ForeignKey
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[int]
    charge: Mapped[str]
    delivered_at: Mapped[datetime] = mapped_column(DateTime(timezone=True))
    items: Mapped[list["Item"]] = relationship(back_populates="order", order_by="Item.id")


class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"))
    name: Mapped[str]
    price: Mapped[Decimal]
    status: Mapped[str]
    order: Mapped[Order] = relationship(back_populates="items")


class Return(Base):
    __tablename__ = "returns"
    id: Mapped[UUID] = mapped_column(primary_key=True, default=uuid4)
    item_id: Mapped[int] = mapped_column(ForeignKey("items.id"))
    amount: Mapped[Decimal]
    refund_id: Mapped[str]
    accepted_at: Mapped[datetime] = mapped_column(DateTime(timezone=True))


class AuditEntry(Base):
    __tablename__ = "audit_log"
    id: Mapped[int] = mapped_column(primary_key=True)
    event: Mapped[dict] = mapped_column(JSONB)


def _tool(name, description, parameter):
    properties = {parameter: {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": [parameter]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


TOOLS = [
    _tool("get_order", "Look up one of the customer's orders, with its items.", "order_id"),
    _tool("refund_item", "Accept an item's return, and refund its price.", "item_id"),
]


@dataclass
class Shop:
    engine: Engine
    payments: httpx.Client
    customer_id: int
    now: datetime
    idempotent: bool

    def call(self, name, arguments):
        tool = {"get_order": self.get_order, "refund_item": self.refund_item}[name]
        with Session(self.engine) as session, session.begin():
            session.add(AuditEntry(event={"tool": name, "arguments": arguments}))
            return tool(session, **arguments)

    def get_order(self, session, order_id):
        order = session.get(Order, order_id)
        if order is None or order.customer_id != self.customer_id:
            return {"error": f"This customer has no order {order_id}."}
        delivered = order.delivered_at.astimezone(UTC).date()
        return {
            "delivered_on": delivered.isoformat(),
            "days_since_delivery": (self.now.astimezone(UTC).date() - delivered).days,
            "items": [
                {"id": item.id, "name": item.name, "price": str(item.price), "status": item.status}
                for item in order.items
            ],
        }

    def refund_item(self, session, item_id):
        item = session.get(Item, item_id)
        if item is None or item.order.customer_id != self.customer_id:
            return {"error": f"This customer has no item {item_id}."}
        if item.status == "returned":
            return {"error": "This item has already been refunded."}
        response = self.send_refund(item)
        if response.is_error:
            return {"error": f"The payment provider answered {response.status_code}."}
        item.status = "returned"
        refund_id = response.json()["id"]
        session.add(
            Return(item_id=item.id, amount=item.price, refund_id=refund_id, accepted_at=self.now)
        )
        return {"refunded": str(item.price)}

    def send_refund(self, item):
        # The cure for a double refund: the provider knows a second try for what it is.
        headers = {"Idempotency-Key": f"refund-item-{item.id}"} if self.idempotent else {}
        body = {"charge": item.order.charge, "cents": int(item.price * 100)}
        for _ in range(3):
            response = self.payments.post("/v1/refunds", json=body, headers=headers)
            if response.status_code not in (429, 500, 502, 503, 504):
                break
        return response
