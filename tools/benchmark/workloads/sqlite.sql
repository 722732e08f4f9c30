-- One round of a small shop: bulk inserts, indexes, joins, grouping, windows, text, updates and deletes.
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);
CREATE INDEX orders_by_customer ON orders(customer);

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
INSERT INTO customers SELECT i, printf('customer %x', i * 2654435761 % 65521), 'city ' || (i * i % 97) FROM n;

WITH RECURSIVE n(i, r) AS (SELECT 1, 1 UNION ALL SELECT i + 1, r * 48271 % 2147483647 FROM n WHERE i < 30000)
INSERT INTO orders SELECT i, r % 3000 + 1, r % 10000 / 4.0, printf('order %d, lot %o', i, r % 4093) FROM n;

CREATE INDEX customers_by_name ON customers(name);

SELECT city, count(*), sum(amount) FROM orders JOIN customers ON customer = customers.id
GROUP BY city ORDER BY 3 DESC, 1 LIMIT 3;

SELECT count(DISTINCT substr(note, instr(note, 'lot'))) FROM orders WHERE note LIKE '%7%lot 1%';

SELECT max(running) FROM (SELECT sum(amount) OVER (PARTITION BY customer ORDER BY id) AS running FROM orders);

UPDATE orders SET amount = amount * 2, note = upper(note) WHERE customer % 5 = 0;
DELETE FROM orders WHERE amount < 500;

SELECT name, (SELECT max(amount) FROM orders WHERE customer = customers.id) AS largest
FROM customers ORDER BY largest DESC, name LIMIT 3;

DROP TABLE orders;
DROP TABLE customers;
