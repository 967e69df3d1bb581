INSERT INTO customers (id, name) VALUES (1, 'Noor Haddad'), (2, 'Tomas Vik');

INSERT INTO orders (id, customer_id, charge, delivered_at) VALUES
    (1001, 1, 'ch_1001', '2026-02-14T12:00:00Z'),
    (1002, 2, 'ch_1002', '2026-03-09T12:00:00Z');

INSERT INTO items (id, order_id, name, price) VALUES
    (1, 1001, 'Rain jacket', 129.00),
    (2, 1001, 'Head torch', 39.90),
    (3, 1002, 'Tent', 640.00),
    (4, 1002, 'Canoe', 1150.00);

INSERT INTO payments.charges (id, cents) VALUES ('ch_1001', 16890), ('ch_1002', 179000);
