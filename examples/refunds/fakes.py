"""A stand-in for the payment provider's HTTP API."""

import psycopg
from psycopg.rows import dict_row
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

FIND = "SELECT id::text, charge, cents FROM payments.refunds WHERE idempotency_key = %(key)s"
LEFT = """
    SELECT c.cents - coalesce(sum(r.cents), 0) AS cents FROM payments.charges AS c
    LEFT JOIN payments.refunds AS r ON r.charge = c.id WHERE c.id = %(charge)s GROUP BY c.id
"""
CREATE = """
    INSERT INTO payments.refunds (charge, cents, idempotency_key)
    VALUES (%(charge)s, %(cents)s, %(key)s) RETURNING id::text, charge, cents
"""


async def create_refund(request):
    refund = await request.json() | {"key": request.headers.get("Idempotency-Key")}
    with psycopg.connect(request.state.db_url, row_factory=dict_row) as db:
        if earlier := db.execute(FIND, refund).fetchone():
            return JSONResponse(earlier)
        left = db.execute(LEFT, refund).fetchone()
        if left is None:
            return JSONResponse({"error": "There is no such charge."}, 404)
        if not 0 < refund["cents"] <= left["cents"]:
            return JSONResponse({"error": f"Only {left['cents']} cents can be refunded."}, 400)
        return JSONResponse(db.execute(CREATE, refund).fetchone(), 201)


app = Starlette(routes=[Route("/v1/refunds", create_refund, methods=["POST"])])
