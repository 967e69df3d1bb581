-- Money is in cents, and dates are YYYY-MM-DD.

-- The state registry

CREATE TABLE licences (
    number TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    born_on TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'valid' CHECK (status IN ('valid', 'suspended'))
);

CREATE TABLE violations (
    licence TEXT NOT NULL REFERENCES licences,
    dated TEXT NOT NULL,
    offence TEXT NOT NULL,
    PRIMARY KEY (licence, dated)
);

CREATE TABLE vehicles (
    plate TEXT PRIMARY KEY,
    model TEXT NOT NULL,
    owner TEXT NOT NULL REFERENCES licences,
    purchased_on TEXT NOT NULL,
    title TEXT NOT NULL CHECK (title IN ('clean', 'salvage')),
    rating_group TEXT NOT NULL,
    value_cents INTEGER NOT NULL,
    lender TEXT,
    loan_cents INTEGER
);

-- Policies

CREATE TABLE rates (
    rating_group TEXT NOT NULL,
    cover TEXT NOT NULL,
    annual_cents INTEGER NOT NULL,
    PRIMARY KEY (rating_group, cover)
);

CREATE TABLE policies (
    id TEXT PRIMARY KEY,
    holder TEXT NOT NULL REFERENCES licences,
    customer_since TEXT NOT NULL,
    term_first_day TEXT NOT NULL,
    term_last_day TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('active', 'lapsed', 'cancelled')),
    lapsed_on TEXT,
    cancelled_from TEXT
);

CREATE TABLE covers (
    plate TEXT PRIMARY KEY REFERENCES vehicles,
    policy_id TEXT NOT NULL REFERENCES policies,
    cover TEXT NOT NULL,
    insured_from TEXT NOT NULL,
    removed_on TEXT
);

CREATE TABLE drivers (
    policy_id TEXT NOT NULL REFERENCES policies,
    licence TEXT NOT NULL REFERENCES licences,
    status TEXT NOT NULL DEFAULT 'listed' CHECK (status IN ('listed', 'excluded')),
    annual_surcharge_cents INTEGER NOT NULL,
    PRIMARY KEY (policy_id, licence)
);

CREATE TABLE notices (
    id INTEGER PRIMARY KEY,
    plate TEXT NOT NULL REFERENCES covers,
    kind TEXT NOT NULL
);

CREATE TABLE referrals (
    id INTEGER PRIMARY KEY,
    policy_id TEXT NOT NULL REFERENCES policies,
    team TEXT NOT NULL,
    note TEXT NOT NULL
);

-- Billing

CREATE TABLE cards (
    id TEXT PRIMARY KEY,
    policy_id TEXT NOT NULL REFERENCES policies
);

CREATE TABLE invoices (
    id TEXT PRIMARY KEY,
    policy_id TEXT NOT NULL REFERENCES policies,
    cents INTEGER NOT NULL,
    due_on TEXT NOT NULL,
    paid_with TEXT REFERENCES cards
);

CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    policy_id TEXT NOT NULL REFERENCES policies,
    kind TEXT NOT NULL CHECK (kind IN ('charge', 'credit')),
    cents INTEGER NOT NULL CHECK (cents > 0),
    reason TEXT NOT NULL
);

-- Claims

CREATE TABLE claims (
    id INTEGER PRIMARY KEY,
    plate TEXT NOT NULL REFERENCES covers,
    peril TEXT NOT NULL,
    loss_on TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'reported'
        CHECK (status IN ('reported', 'accepted', 'denied', 'settled')),
    deductible_cents INTEGER,
    estimate_cents INTEGER,
    denial TEXT,
    account TEXT NOT NULL
);

CREATE TABLE payouts (
    id INTEGER PRIMARY KEY,
    claim_id INTEGER NOT NULL REFERENCES claims,
    kind TEXT NOT NULL,
    payee TEXT NOT NULL,
    cents INTEGER NOT NULL CHECK (cents > 0)
);
