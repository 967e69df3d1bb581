-- Money is in cents, and dates are YYYY-MM-DD.

-- Customers

CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    tier TEXT NOT NULL CHECK (tier IN ('standard', 'silver', 'gold'))
);

CREATE TABLE addresses (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    street TEXT NOT NULL,
    city TEXT NOT NULL,
    zip_code TEXT NOT NULL
);

-- Catalogue and orders

CREATE TABLE products (
    sku TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    variant TEXT,
    category TEXT NOT NULL,
    price_cents INTEGER NOT NULL,
    stock INTEGER NOT NULL CHECK (stock >= 0),
    final_sale INTEGER NOT NULL
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    address_id INTEGER NOT NULL REFERENCES addresses,
    method_id TEXT NOT NULL REFERENCES payment_methods,
    status TEXT NOT NULL
        CHECK (status IN ('processing', 'shipped', 'delivered', 'cancelled', 'lost')),
    shipping TEXT NOT NULL CHECK (shipping IN ('ground', 'express')),
    shipping_cents INTEGER NOT NULL,
    placed_on TEXT NOT NULL,
    promised_on TEXT NOT NULL,
    delivered_on TEXT
);

CREATE TABLE items (
    id TEXT PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    sku TEXT NOT NULL REFERENCES products,
    paid_cents INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE returns (
    item_id TEXT PRIMARY KEY REFERENCES items,
    reason TEXT NOT NULL,
    send_back INTEGER NOT NULL,
    replacement_sku TEXT REFERENCES products,
    created_on TEXT NOT NULL
);

-- Payments

CREATE TABLE payment_methods (
    id TEXT PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    kind TEXT NOT NULL CHECK (kind IN ('card', 'store_credit')),
    status TEXT NOT NULL DEFAULT 'active' CHECK (status IN ('active', 'closed'))
);

CREATE TABLE payments (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    method_id TEXT NOT NULL REFERENCES payment_methods,
    kind TEXT NOT NULL CHECK (kind IN ('charge', 'refund')),
    cents INTEGER NOT NULL CHECK (cents > 0),
    reason TEXT NOT NULL
);

-- Help desk

CREATE TABLE tickets (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    queue TEXT NOT NULL,
    priority TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'closed')),
    summary TEXT NOT NULL
);

CREATE TABLE denials (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    reason TEXT NOT NULL
);
