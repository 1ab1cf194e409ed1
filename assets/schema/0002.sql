-- How many alerts are closed, and how many others have each recommendation. Triggers keep it, so nobody counts.
CREATE TABLE queue_tally (kind TEXT PRIMARY KEY, alerts BIGINT NOT NULL) WITHOUT ROWID;
INSERT INTO queue_tally VALUES ('unscored', 0), ('FLAG', 0), ('REVIEW', 0), ('ALLOW', 0);
UPDATE queue_tally SET alerts = (SELECT count(*) FROM queue WHERE status <> 'closed' AND coalesce(recommendation, 'unscored') = kind);
INSERT INTO queue_tally SELECT 'closed', count(*) FROM queue WHERE status = 'closed';
DROP INDEX queue_by_advice;

-- Each tells a row's place in its order without reading the table.
DROP INDEX queue_by_rank;
DROP INDEX queue_by_worth;
DROP INDEX queue_by_age;
DROP INDEX queue_by_deadline;
CREATE INDEX queue_by_rank ON queue (rank, alert_id, status, snoozed_until) WHERE status <> 'closed';
CREATE INDEX queue_by_worth ON queue (worth, alert_id, status, snoozed_until) WHERE status <> 'closed';
CREATE INDEX queue_by_age ON queue (raised_at, alert_id, status, snoozed_until) WHERE status <> 'closed';
CREATE INDEX queue_by_deadline ON queue (deadline, alert_id, status, snoozed_until) WHERE status <> 'closed';

-- The open alerts lie together, however long the history.
DROP INDEX alert_entity_by_entity;
CREATE INDEX alert_entity_by_entity ON alert_entity (is_open, entity, anchor);
