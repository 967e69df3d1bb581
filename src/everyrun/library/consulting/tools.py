"""The firm's systems: HR, staffing and expenses, IT, and the help desk.

They check that records exist and fit together, and know nothing of the handbook.
"""

from datetime import date, datetime
from sqlite3 import Connection
from typing import Annotated, Any, Literal

from pydantic import Field

from everyrun import ToolError, tool

Row = dict[str, Any]
Team = Literal["employee_relations", "people", "procurement", "resourcing", "risk"]
Topic = Literal["leave", "expenses", "hardware", "software", "workspaces", "records", "concerns"]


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


# HR


@tool
def get_employee(db: Connection, employee_id: int) -> Row:
    """Look up an employee's HR record, their leave and their office's holidays."""
    employee = find(db, "employees", employee_id)
    holidays = select(db, "SELECT day FROM holidays WHERE office = ?", employee["office"])
    return employee | {
        "leave": select(db, "SELECT * FROM leave WHERE employee_id = ?", employee_id),
        "office_holidays": [holiday["day"] for holiday in holidays],
    }


@tool
def search_employees(db: Connection, name: str) -> list[Row]:
    """Find employees by part of their name."""
    query = "SELECT id, name, grade, office FROM employees WHERE name LIKE ?"
    return select(db, query, f"%{name}%")


@tool
def record_leave(
    db: Connection,
    employee_id: int,
    kind: Literal["vacation", "sick", "parental"],
    first_day: date,
    last_day: date,
    working_days: Annotated[int, Field(ge=0)],
    status: Literal["confirmed", "pending"],
) -> str:
    """Record a period of leave. The vacation balance does not change."""
    find(db, "employees", employee_id)
    if last_day < first_day:
        raise ToolError("The last day is before the first.")
    insert(
        db,
        "leave",
        employee_id=employee_id,
        kind=kind,
        first_day=first_day.isoformat(),
        last_day=last_day.isoformat(),
        working_days=working_days,
        status=status,
    )
    return "recorded"


@tool
def cancel_leave(db: Connection, leave_id: int) -> str:
    """Cancel a period of leave. The vacation balance does not change."""
    update(db, "leave", leave_id, status="cancelled")
    return "cancelled"


@tool
def adjust_balance(
    db: Connection,
    employee_id: int,
    days: Annotated[
        int, Field(description="Negative to take days off, positive to put them back.")
    ],
) -> Row:
    """Change an employee's vacation balance."""
    balance = find(db, "employees", employee_id)["vacation_balance"] + days
    update(db, "employees", employee_id, vacation_balance=balance)
    return {"vacation_balance": balance}


@tool
def issue_letter(
    db: Connection,
    employee_id: int,
    recipient: Literal["embassy", "landlord", "lender"],
    with_salary: bool,
) -> str:
    """Email an employee a letter that confirms their employment, for them to pass on."""
    find(db, "employees", employee_id)
    insert(db, "letters", employee_id=employee_id, recipient=recipient, with_salary=with_salary)
    return "issued"


# Staffing and expenses


@tool
def get_staffing(db: Connection, employee_id: int) -> list[Row]:
    """List the engagements that an employee is or was staffed on, with their freezes and NDAs."""
    find(db, "employees", employee_id)
    query = "SELECT * FROM staffing JOIN engagements ON id = engagement_id WHERE employee_id = ?"
    return select(db, query, employee_id)


@tool
def send_nda(db: Connection, employee_id: int, engagement_id: str) -> str:
    """Send an employee the NDA of an engagement that they are staffed on, to sign afresh."""
    query = "UPDATE staffing SET nda = 'sent' WHERE employee_id = ? AND engagement_id = ?"
    if not db.execute(query, (employee_id, engagement_id)).rowcount:
        raise ToolError(f"Employee {employee_id} is not staffed on {engagement_id}.")
    return "sent"


@tool
def list_expenses(db: Connection, employee_id: int) -> list[Row]:
    """List the expenses that an employee has claimed."""
    find(db, "employees", employee_id)
    return select(db, "SELECT * FROM expenses WHERE employee_id = ?", employee_id)


@tool
def file_expense(
    db: Connection,
    employee_id: int,
    engagement_id: str,
    category: Literal["hotel", "meal", "fare", "mileage", "learning"],
    dated: date,
    cents: Annotated[int, Field(gt=0, description="The amount to repay, in cents.")],
) -> str:
    """File an expense, to be repaid with the next payroll."""
    find(db, "employees", employee_id)
    find(db, "engagements", engagement_id)
    insert(
        db,
        "expenses",
        employee_id=employee_id,
        engagement_id=engagement_id,
        category=category,
        dated=dated.isoformat(),
        cents=cents,
    )
    return "filed"


# IT


@tool
def get_it_record(db: Connection, employee_id: int) -> Row:
    """Look up an employee's laptops, software seats and workspaces."""
    find(db, "employees", employee_id)
    return {
        table: select(db, f"SELECT * FROM {table} WHERE employee_id = ?", employee_id)
        for table in ("laptops", "seats", "workspace_members")
    }


@tool
def list_spare_laptops(db: Connection) -> list[Row]:
    """List the laptops that nobody holds, in every office."""
    return select(db, "SELECT tag, model, office, status FROM laptops WHERE employee_id IS NULL")


@tool
def issue_laptop(db: Connection, now: datetime, tag: str, employee_id: int) -> str:
    """Issue a spare laptop to an employee. Their old one is not changed."""
    find(db, "employees", employee_id)
    if find(db, "laptops", tag, "tag")["employee_id"]:
        raise ToolError(f"{tag} is not spare.")
    today = now.date().isoformat()
    update(db, "laptops", tag, "tag", status="issued", employee_id=employee_id, issued_on=today)
    return "issued"


@tool
def mark_laptop(db: Connection, tag: str, status: Literal["in_repair", "retired"]) -> str:
    """Take a laptop out of use, and have it collected."""
    update(db, "laptops", tag, "tag", status=status)
    return "marked"


@tool
def list_software(db: Connection) -> list[Row]:
    """List every software product, with who holds its seats and when they last used them."""
    query = "SELECT employee_id, last_used_on FROM seats WHERE product_id = ?"
    return [
        product | {"seats": select(db, query, product["id"])}
        for product in select(db, "SELECT * FROM products")
    ]


@tool
def assign_seat(db: Connection, product_id: str, employee_id: int) -> str:
    """Give an employee a seat. The vendor bills for any beyond the total."""
    find(db, "products", product_id)
    if any(seat["product_id"] == product_id for seat in get_it_record(db, employee_id)["seats"]):
        raise ToolError(f"Employee {employee_id} already has {product_id}.")
    insert(db, "seats", product_id=product_id, employee_id=employee_id)
    return "assigned"


@tool
def release_seat(db: Connection, product_id: str, employee_id: int) -> str:
    """Take a seat away from its holder."""
    query = "DELETE FROM seats WHERE product_id = ? AND employee_id = ?"
    if not db.execute(query, (product_id, employee_id)).rowcount:
        raise ToolError(f"Employee {employee_id} does not have {product_id}.")
    return "released"


@tool
def set_workspace_access(db: Connection, engagement_id: str, employee_id: int, member: bool) -> str:
    """Add an employee to an engagement's workspace, or remove them from it."""
    find(db, "engagements", engagement_id)
    find(db, "employees", employee_id)
    add = "INSERT OR IGNORE INTO workspace_members (engagement_id, employee_id) VALUES (?, ?)"
    remove = "DELETE FROM workspace_members WHERE engagement_id = ? AND employee_id = ?"
    db.execute(add if member else remove, (engagement_id, employee_id))
    return "added" if member else "removed"


# The help desk


@tool
def log_ticket(
    db: Connection,
    now: datetime,
    employee_id: int,
    topic: Topic,
    outcome: Literal["done", "declined", "forwarded"],
    summary: str,
    team: Annotated[Team | None, Field(description="Only for a forwarded ticket.")] = None,
) -> str:
    """Log a ticket. It replaces any that was logged today for that employee and topic."""
    find(db, "employees", employee_id)
    db.execute(
        "INSERT OR REPLACE INTO tickets VALUES (?, ?, ?, ?, ?, ?)",
        (employee_id, topic, now.date().isoformat(), outcome, team, summary),
    )
    return "logged"
