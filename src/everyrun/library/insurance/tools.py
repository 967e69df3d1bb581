"""The insurer's systems: the state registry, policies, billing and claims.

They check that records exist and fit together, and know nothing of the manual.
"""

from datetime import date, datetime
from sqlite3 import Connection
from typing import Annotated, Any, Literal

from pydantic import Field

from everyrun import ToolError, tool

Row = dict[str, Any]
Cents = Annotated[int, Field(gt=0, description="The amount in cents.")]
CentsOrZero = Annotated[int, Field(ge=0, description="The amount in cents, which may be 0.")]
Cover = Literal["liability", "full_1000", "full_500", "full_250"]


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
    query = f"INSERT INTO {table} ({columns}) VALUES ({slots})"
    return db.execute(query, [*row.values()]).lastrowid


def update(db: Connection, table: str, value: object, key: str = "id", **cells: object) -> None:
    find(db, table, value, key)
    columns = ", ".join(f"{column} = ?" for column in cells)
    db.execute(f"UPDATE {table} SET {columns} WHERE {key} = ?", [*cells.values(), value])


# The state registry


@tool
def get_licence(db: Connection, licence: str) -> Row:
    """Look up a driving licence, such as L-1234, with its violations and the policies it is on."""
    return find(db, "licences", licence, "number") | {
        "violations": select(
            db, "SELECT dated, offence FROM violations WHERE licence = ?", licence
        ),
        "policies": select(db, "SELECT policy_id, status FROM drivers WHERE licence = ?", licence),
    }


@tool
def get_vehicle(db: Connection, plate: str) -> Row:
    """Look up a plate, such as ABC123: owner, title, value, loan and each cover's premium."""
    vehicle = find(db, "vehicles", plate, "plate")
    query = "SELECT cover, annual_cents FROM rates WHERE rating_group = ?"
    return vehicle | {"premiums": select(db, query, vehicle["rating_group"])}


# Policies


@tool
def get_policy(db: Connection, policy_id: str) -> Row:
    """Look up a policy, with its vehicles and drivers."""
    vehicles = """
        SELECT plate, model, lender, cover, annual_cents, insured_from, removed_on
        FROM covers JOIN vehicles USING (plate) JOIN rates USING (rating_group, cover)
        WHERE policy_id = ?
    """
    drivers = """
        SELECT licence, name, drivers.status, annual_surcharge_cents
        FROM drivers JOIN licences ON number = licence WHERE policy_id = ?
    """
    return find(db, "policies", policy_id) | {
        "vehicles": select(db, vehicles, policy_id),
        "drivers": select(db, drivers, policy_id),
    }


@tool
def add_vehicle(
    db: Connection, policy_id: str, plate: str, cover: Cover, insured_from: date
) -> str:
    """Put a vehicle on a policy. Nothing is billed or sent."""
    find(db, "policies", policy_id)
    find(db, "vehicles", plate, "plate")
    if select(db, "SELECT plate FROM covers WHERE plate = ?", plate):
        raise ToolError(f"{plate} has already been put on a policy.")
    start = insured_from.isoformat()
    insert(db, "covers", plate=plate, policy_id=policy_id, cover=cover, insured_from=start)
    return "added"


@tool
def remove_vehicle(db: Connection, now: datetime, plate: str) -> str:
    """Take a vehicle off its policy from today. Nothing is billed or sent."""
    update(db, "covers", plate, "plate", removed_on=now.date().isoformat())
    return "removed"


@tool
def change_cover(db: Connection, plate: str, cover: Cover) -> str:
    """Change an insured vehicle's cover from today. Nothing is billed or sent."""
    update(db, "covers", plate, "plate", cover=cover)
    return "changed"


@tool
def add_driver(
    db: Connection, policy_id: str, licence: str, annual_surcharge_cents: CentsOrZero
) -> str:
    """List a driver on a policy from today, with a whole year's surcharge. Nothing is billed."""
    find(db, "licences", licence, "number")
    if any(driver["licence"] == licence for driver in get_policy(db, policy_id)["drivers"]):
        raise ToolError(f"{licence} is already on {policy_id}.")
    insert(
        db,
        "drivers",
        policy_id=policy_id,
        licence=licence,
        annual_surcharge_cents=annual_surcharge_cents,
    )
    return "added"


@tool
def cancel_policy(db: Connection, policy_id: str, effective_on: date) -> str:
    """Cancel a policy, with all its vehicles, from its first day without cover. No money moves."""
    update(db, "policies", policy_id, status="cancelled", cancelled_from=effective_on.isoformat())
    return "cancelled"


@tool
def reinstate_policy(db: Connection, policy_id: str) -> str:
    """Make a lapsed policy active again. No money moves."""
    update(db, "policies", policy_id, status="active", lapsed_on=None)
    return "reinstated"


@tool
def send_notice(db: Connection, plate: str, kind: Literal["id_card", "lender"]) -> str:
    """Send the holder a vehicle's insurance card, or tell its lender of a change."""
    find(db, "covers", plate, "plate")
    insert(db, "notices", plate=plate, kind=kind)
    return "sent"


@tool
def refer(
    db: Connection,
    policy_id: str,
    team: Literal["adjuster", "injury", "investigations", "underwriting"],
    note: str,
) -> str:
    """Refer a policy to a specialist team, who will contact the holder."""
    find(db, "policies", policy_id)
    insert(db, "referrals", policy_id=policy_id, team=team, note=note)
    return "referred"


# Billing


@tool
def get_billing(db: Connection, policy_id: str) -> Row:
    """Look up a policy's cards, invoices and entries. An unpaid invoice has no `paid_with`."""
    find(db, "policies", policy_id)
    return {
        table: select(db, f"SELECT * FROM {table} WHERE policy_id = ?", policy_id)
        for table in ("cards", "invoices", "entries")
    }


@tool
def collect_invoice(db: Connection, invoice_id: str, card_id: str) -> str:
    """Take payment of an invoice from one of the policy's cards."""
    invoice = find(db, "invoices", invoice_id)
    if invoice["paid_with"]:
        raise ToolError(f"{invoice_id} is already paid.")
    if find(db, "cards", card_id)["policy_id"] != invoice["policy_id"]:
        raise ToolError(f"{card_id} belongs to another policy.")
    update(db, "invoices", invoice_id, paid_with=card_id)
    return "collected"


@tool
def post_entry(
    db: Connection,
    policy_id: str,
    kind: Literal["charge", "credit"],
    cents: Cents,
    reason: Literal["vehicle", "cover", "driver", "cancellation", "reinstatement"],
) -> str:
    """Post a charge or a credit to a policy's account. It is settled with the next statement."""
    find(db, "policies", policy_id)
    insert(db, "entries", policy_id=policy_id, kind=kind, cents=cents, reason=reason)
    return "posted"


# Claims


@tool
def list_claims(db: Connection, policy_id: str) -> list[Row]:
    """List every claim on a policy, with what has been paid on it."""
    find(db, "policies", policy_id)
    query = "SELECT claims.* FROM claims JOIN covers USING (plate) WHERE policy_id = ?"
    payouts = "SELECT kind, payee, cents FROM payouts WHERE claim_id = ?"
    return [
        claim | {"payouts": select(db, payouts, claim["id"])}
        for claim in select(db, query, policy_id)
    ]


@tool
def file_claim(
    db: Connection,
    plate: str,
    peril: Literal["animal", "collision", "glass", "theft", "vandalism", "weather"],
    loss_on: date,
    account: Annotated[str, Field(description="What happened, in a sentence or two.")],
) -> Row:
    """File a claim on an insured vehicle. It starts as `reported`."""
    find(db, "covers", plate, "plate")
    day = loss_on.isoformat()
    return {
        "claim_id": insert(db, "claims", plate=plate, peril=peril, loss_on=day, account=account)
    }


@tool
def accept_claim(db: Connection, claim_id: int, deductible_cents: CentsOrZero) -> str:
    """Accept a claim and record its deductible. An appraiser adds the estimate later."""
    update(db, "claims", claim_id, status="accepted", deductible_cents=deductible_cents)
    return "accepted"


@tool
def deny_claim(
    db: Connection,
    claim_id: int,
    reason: Literal[
        "below_deductible",
        "commercial_use",
        "excluded_driver",
        "late_report",
        "not_covered",
        "not_in_force",
    ],
) -> str:
    """Deny a claim."""
    update(db, "claims", claim_id, status="denied", denial=reason)
    return "denied"


@tool
def pay_claim(
    db: Connection,
    claim_id: int,
    kind: Literal["repair", "total_loss", "rental"],
    payee: Literal["holder", "lender", "shop"],
    cents: Cents,
) -> str:
    """Make one payout on a claim. Its status does not change."""
    find(db, "claims", claim_id)
    insert(db, "payouts", claim_id=claim_id, kind=kind, payee=payee, cents=cents)
    return "paid"


@tool
def mark_settled(db: Connection, claim_id: int) -> str:
    """Mark a claim as settled. No money moves."""
    update(db, "claims", claim_id, status="settled")
    return "settled"
