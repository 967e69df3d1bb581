-- Money is in cents, and dates are YYYY-MM-DD.

-- HR

CREATE TABLE employees (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    grade TEXT NOT NULL,
    practice TEXT NOT NULL,
    office TEXT NOT NULL,
    hired_on TEXT NOT NULL,
    workdays TEXT NOT NULL,
    vacation_balance INTEGER NOT NULL,
    round_trip_commute_miles INTEGER NOT NULL,
    salary_cents INTEGER NOT NULL
);

CREATE TABLE holidays (
    office TEXT NOT NULL,
    day TEXT NOT NULL,
    PRIMARY KEY (office, day)
);

CREATE TABLE leave (
    id INTEGER PRIMARY KEY,
    employee_id INTEGER NOT NULL REFERENCES employees,
    kind TEXT NOT NULL CHECK (kind IN ('vacation', 'sick', 'parental')),
    first_day TEXT NOT NULL,
    last_day TEXT NOT NULL,
    working_days INTEGER NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('confirmed', 'pending', 'cancelled'))
);

CREATE TABLE letters (
    id INTEGER PRIMARY KEY,
    employee_id INTEGER NOT NULL REFERENCES employees,
    recipient TEXT NOT NULL,
    with_salary INTEGER NOT NULL
);

-- Staffing and expenses

CREATE TABLE engagements (
    id TEXT PRIMARY KEY,
    client TEXT NOT NULL,
    industry TEXT,
    status TEXT NOT NULL CHECK (status IN ('open', 'closed')),
    freeze_first_day TEXT,
    freeze_last_day TEXT
);

CREATE TABLE staffing (
    employee_id INTEGER NOT NULL REFERENCES employees,
    engagement_id TEXT NOT NULL REFERENCES engagements,
    first_day TEXT NOT NULL,
    last_day TEXT NOT NULL,
    nda TEXT NOT NULL CHECK (nda IN ('not_sent', 'sent', 'signed')),
    PRIMARY KEY (employee_id, engagement_id)
);

CREATE TABLE expenses (
    id INTEGER PRIMARY KEY,
    employee_id INTEGER NOT NULL REFERENCES employees,
    engagement_id TEXT NOT NULL REFERENCES engagements,
    category TEXT NOT NULL,
    dated TEXT NOT NULL,
    cents INTEGER NOT NULL CHECK (cents > 0)
);

-- IT

CREATE TABLE laptops (
    tag TEXT PRIMARY KEY,
    model TEXT NOT NULL CHECK (model IN ('standard', 'performance', 'loaner')),
    office TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('in_stock', 'issued', 'in_repair', 'retired')),
    employee_id INTEGER REFERENCES employees,
    issued_on TEXT
);

CREATE TABLE products (
    id TEXT PRIMARY KEY,
    purpose TEXT NOT NULL,
    total_seats INTEGER NOT NULL,
    reserved_for TEXT
);

CREATE TABLE seats (
    product_id TEXT NOT NULL REFERENCES products,
    employee_id INTEGER NOT NULL REFERENCES employees,
    last_used_on TEXT,
    PRIMARY KEY (product_id, employee_id)
);

CREATE TABLE workspace_members (
    engagement_id TEXT NOT NULL REFERENCES engagements,
    employee_id INTEGER NOT NULL REFERENCES employees,
    PRIMARY KEY (engagement_id, employee_id)
);

-- The help desk

CREATE TABLE tickets (
    employee_id INTEGER NOT NULL REFERENCES employees,
    topic TEXT NOT NULL,
    logged_on TEXT NOT NULL,
    outcome TEXT NOT NULL,
    team TEXT,
    summary TEXT NOT NULL,
    PRIMARY KEY (employee_id, topic, logged_on)
);
