-- The payment provider's own records. They are in the trial's database, so they are graded.
CREATE SCHEMA payments;
CREATE TABLE payments.charges (
    id text PRIMARY KEY,
    cents integer NOT NULL
);
CREATE TABLE payments.refunds (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    charge text NOT NULL REFERENCES payments.charges,
    cents integer NOT NULL,
    idempotency_key text UNIQUE
);
