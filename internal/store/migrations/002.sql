-- A rare kind is found without reading every event.
CREATE INDEX events_kind ON events (kind, time);
