-- Orders 2001 to 2028, each of two different products. The first 12 have been delivered.
CREATE TEMP TABLE n AS
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 28) SELECT i FROM n;

INSERT INTO shop_order (id, customer_id, status, date_updated)
SELECT 2000 + i, 1 + i % 2, CASE WHEN i <= 12 THEN 'delivered' ELSE 'placed' END, '2026-03-10 09:00:00'
FROM n;

INSERT INTO shop_line (order_id, product_id, quantity, unit_price)
SELECT 2000 + i, id, 1 + (i + id) % 4, 5.25 * id + i FROM n, shop_product WHERE id != 1 + i % 3
ORDER BY i, id;
