CREATE TABLE rooms (name TEXT PRIMARY KEY);
CREATE TABLE bookings (
    id INTEGER PRIMARY KEY,
    room TEXT NOT NULL REFERENCES rooms,
    hour INTEGER NOT NULL CHECK (hour BETWEEN 8 AND 17),
    employee TEXT NOT NULL,
    UNIQUE (room, hour)
);
INSERT INTO rooms VALUES ('Birch'), ('Cedar');
INSERT INTO bookings VALUES (1, 'Birch', 10, 'Omar'), (2, 'Cedar', 14, 'Mei');
