-- +goose Up

ALTER TABLE destinations ADD COLUMN managed_by TEXT NOT NULL DEFAULT '';

-- No run of the schedule after this seq is for the destination, so one that an edit took away has
-- no backlog from then on.
ALTER TABLE feeds ADD COLUMN last_seq INTEGER NOT NULL DEFAULT 0;
UPDATE feeds SET last_seq = (SELECT seq FROM head);
