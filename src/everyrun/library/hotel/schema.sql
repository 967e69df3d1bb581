-- Money is in cents, dates are YYYY-MM-DD, and a night has the date on which it begins.

-- Hotels and rates

CREATE TABLE hotels (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL
);

CREATE TABLE room_types (
    id TEXT PRIMARY KEY,
    hotel_id TEXT NOT NULL REFERENCES hotels,
    sleeps INTEGER NOT NULL,
    allows_pets INTEGER NOT NULL
);

CREATE TABLE rates (
    room_type TEXT NOT NULL REFERENCES room_types,
    night TEXT NOT NULL,
    cents INTEGER NOT NULL,
    available INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (room_type, night)
);

CREATE TABLE closures (
    hotel_id TEXT NOT NULL REFERENCES hotels,
    night TEXT NOT NULL,
    cause TEXT NOT NULL,
    PRIMARY KEY (hotel_id, night)
);

-- Guests and loyalty

CREATE TABLE guests (
    id INTEGER PRIMARY KEY,
    first_name TEXT NOT NULL,
    last_name TEXT NOT NULL,
    email TEXT NOT NULL UNIQUE COLLATE NOCASE,
    tier TEXT NOT NULL CHECK (tier IN ('member', 'silver', 'gold')),
    points INTEGER NOT NULL CHECK (points >= 0)
);

CREATE TABLE point_entries (
    id INTEGER PRIMARY KEY,
    booking_id INTEGER NOT NULL REFERENCES bookings,
    points INTEGER NOT NULL,
    reason TEXT NOT NULL
);

-- Bookings

CREATE TABLE bookings (
    id INTEGER PRIMARY KEY,
    guest_id INTEGER NOT NULL REFERENCES guests,
    card_id TEXT NOT NULL REFERENCES cards,
    room_type TEXT NOT NULL REFERENCES room_types,
    check_in TEXT NOT NULL,
    check_out TEXT NOT NULL,
    party INTEGER NOT NULL,
    plan TEXT NOT NULL CHECK (plan IN ('flex', 'saver', 'points')),
    total_cents INTEGER NOT NULL,
    booked_at TEXT NOT NULL,
    channel TEXT NOT NULL DEFAULT 'direct' CHECK (channel IN ('direct', 'agency')),
    status TEXT NOT NULL DEFAULT 'confirmed'
        CHECK (status IN ('confirmed', 'checked_in', 'checked_out', 'cancelled')),
    CHECK (check_in < check_out)
);

-- Billing

CREATE TABLE cards (
    id TEXT PRIMARY KEY,
    guest_id INTEGER NOT NULL REFERENCES guests
);

CREATE TABLE bill_lines (
    id INTEGER PRIMARY KEY,
    booking_id INTEGER NOT NULL REFERENCES bookings,
    posted_on TEXT NOT NULL,
    kind TEXT NOT NULL,
    cents INTEGER NOT NULL,
    voided INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE payments (
    id INTEGER PRIMARY KEY,
    booking_id INTEGER NOT NULL REFERENCES bookings,
    card_id TEXT NOT NULL REFERENCES cards,
    kind TEXT NOT NULL CHECK (kind IN ('charge', 'refund')),
    cents INTEGER NOT NULL CHECK (cents > 0),
    reason TEXT NOT NULL
);

-- Guest care

CREATE TABLE maintenance_log (
    booking_id INTEGER NOT NULL REFERENCES bookings,
    night TEXT NOT NULL,
    fault TEXT NOT NULL,
    PRIMARY KEY (booking_id, night)
);

CREATE TABLE cases (
    id INTEGER PRIMARY KEY,
    booking_id INTEGER NOT NULL REFERENCES bookings,
    kind TEXT NOT NULL,
    summary TEXT NOT NULL
);
