-- Money is in cents, and dates are YYYY-MM-DD.

-- The staff directory

CREATE TABLE staff (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    title TEXT NOT NULL,
    department TEXT NOT NULL,
    manager TEXT REFERENCES staff,
    contractor INTEGER NOT NULL DEFAULT 0,
    last_day TEXT,
    on_leave INTEGER NOT NULL DEFAULT 0,
    delegate TEXT REFERENCES staff,
    training_valid_until TEXT NOT NULL DEFAULT '2027-03-31',
    training_assigned INTEGER NOT NULL DEFAULT 0,
    legal_hold INTEGER NOT NULL DEFAULT 0
);

-- Identity and access

CREATE TABLE accounts (
    staff_id TEXT PRIMARY KEY REFERENCES staff,
    disabled INTEGER NOT NULL DEFAULT 0,
    locked_by TEXT CHECK (locked_by IN ('failed_logins', 'security')),
    must_reset_password INTEGER NOT NULL DEFAULT 0,
    mfa_device TEXT REFERENCES devices,
    sessions INTEGER NOT NULL DEFAULT 2
);

CREATE TABLE roles (
    id TEXT PRIMARY KEY,
    purpose TEXT NOT NULL,
    tier TEXT NOT NULL CHECK (tier IN ('standard', 'sensitive', 'privileged')),
    department TEXT,
    owner TEXT NOT NULL REFERENCES staff,
    conflicts_with TEXT REFERENCES roles
);

CREATE TABLE grants (
    staff_id TEXT NOT NULL REFERENCES staff,
    role_id TEXT NOT NULL REFERENCES roles,
    expires_on TEXT NOT NULL,
    PRIMARY KEY (staff_id, role_id)
);

CREATE TABLE approvals (
    id INTEGER PRIMARY KEY,
    staff_id TEXT NOT NULL REFERENCES staff,
    role_id TEXT NOT NULL REFERENCES roles,
    approver TEXT NOT NULL REFERENCES staff,
    status TEXT NOT NULL CHECK (status IN ('pending', 'approved', 'rejected')),
    dated TEXT NOT NULL
);

-- Devices and operations

CREATE TABLE devices (
    id TEXT PRIMARY KEY,
    staff_id TEXT NOT NULL REFERENCES staff,
    model TEXT NOT NULL,
    encrypted INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'active' CHECK (state IN ('active', 'locked', 'wiped'))
);

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    severity INTEGER NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('open', 'resolved')),
    on_call TEXT NOT NULL REFERENCES staff,
    role_id TEXT NOT NULL REFERENCES roles
);

-- Compliance

CREATE TABLE cases (
    id INTEGER PRIMARY KEY,
    staff_id TEXT NOT NULL REFERENCES staff,
    queue TEXT NOT NULL,
    severity TEXT NOT NULL,
    note TEXT NOT NULL
);

CREATE TABLE refusals (
    id INTEGER PRIMARY KEY,
    requester TEXT NOT NULL REFERENCES staff,
    control TEXT NOT NULL
);

CREATE TABLE givers (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    public_body INTEGER NOT NULL
);

CREATE TABLE gifts (
    id INTEGER PRIMARY KEY,
    staff_id TEXT NOT NULL REFERENCES staff,
    giver_id TEXT NOT NULL REFERENCES givers,
    item TEXT NOT NULL,
    cents INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    recorded_on TEXT NOT NULL
);

CREATE TABLE securities (
    ticker TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    price_cents INTEGER NOT NULL,
    restricted INTEGER NOT NULL
);

CREATE TABLE trades (
    staff_id TEXT NOT NULL REFERENCES staff,
    ticker TEXT NOT NULL REFERENCES securities,
    side TEXT NOT NULL,
    shares INTEGER NOT NULL,
    traded_on TEXT NOT NULL,
    PRIMARY KEY (staff_id, ticker, traded_on)
);

CREATE TABLE clearances (
    id INTEGER PRIMARY KEY,
    staff_id TEXT NOT NULL REFERENCES staff,
    ticker TEXT NOT NULL REFERENCES securities,
    side TEXT NOT NULL,
    shares INTEGER NOT NULL,
    valid_until TEXT NOT NULL
);
