"""What the support agent can do for the customer who is signed in. Each call is a transaction."""

from django.db import transaction
from django.db.models import F, Sum

from shop.models import Line, Order, Product


def get_order(customer_id: int, order_id: int):
    """Show an order's status and lines."""
    order = Order.objects.get(id=order_id, customer=customer_id)
    lines = order.lines.values("id", "quantity", "unit_price", name=F("product__name"))
    return {"status": order.status, "lines": list(lines.order_by("id"))}


@transaction.atomic
def refund_line(customer_id: int, line_id: int, quantity: int):
    """Refund some of the units on one line of an order."""
    line = Line.objects.get(id=line_id, order__customer=customer_id)
    left = line.quantity - line.refunds.aggregate(units=Sum("quantity", default=0))["units"]
    if not 0 < quantity <= left:
        raise ValueError(f"This line has {left} units left to refund.")
    refund = line.refunds.create(quantity=quantity, amount=quantity * line.unit_price)
    return {"refunded": refund.amount}


@transaction.atomic
def cancel_order(customer_id: int, order_id: int):
    """Cancel an order, and put its goods back in stock."""
    order = Order.objects.get(id=order_id, customer=customer_id)
    if order.status == Order.Status.CANCELLED:
        raise ValueError("This order is already cancelled.")
    for line in order.lines.all():
        Product.objects.filter(id=line.product_id).update(stock=F("stock") + line.quantity)
    order.status = Order.Status.CANCELLED
    order.save()
    return {"status": order.status}


TOOLS = {tool.__name__: tool for tool in (get_order, refund_line, cancel_order)}
