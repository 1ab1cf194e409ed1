-- `storage/migration/` fills what SQL cannot compute, in the same transaction.

-- Whether card_id is a masked number. Null in older rows, where the id's shape tells.
ALTER TABLE txn ADD COLUMN card_masked BIGINT;
ALTER TABLE alert ADD COLUMN card_masked BIGINT;

-- Whether payee_id is a customer's account. Null unless the source contradicts what the id's shape suggests.
ALTER TABLE txn ADD COLUMN is_transfer BIGINT;
ALTER TABLE alert ADD COLUMN is_transfer BIGINT;

-- Attribute values are JSON objects. Those of alerts and customers are in the column `extra`.
CREATE TABLE attribute (
  record_kind TEXT NOT NULL, name TEXT NOT NULL, value_type TEXT NOT NULL, entity_kind TEXT, import_id BIGINT,
  PRIMARY KEY (record_kind, name)
) WITHOUT ROWID;
ALTER TABLE txn ADD COLUMN attributes TEXT;
ALTER TABLE txn ADD COLUMN first_attributes TEXT;

-- Edits to the timelines that are not merged yet. `position` counts the bytes of this row and of all earlier ones.
CREATE TABLE timeline_log (position INTEGER PRIMARY KEY, nonce BIGINT NOT NULL, records BLOB NOT NULL);

-- Payments that `import --screen` has stored and not yet screened.
CREATE TABLE screening_batch (id INTEGER PRIMARY KEY, created_at BIGINT NOT NULL, payments TEXT NOT NULL);

-- Derived: each day's amounts by currency and direction. The currency is empty where payments name none.
CREATE TABLE daily_amounts (
  currency TEXT NOT NULL, inbound BIGINT NOT NULL, day BIGINT NOT NULL,
  payment_count BIGINT NOT NULL, histogram BLOB NOT NULL, earliest BLOB NOT NULL,
  PRIMARY KEY (currency, inbound, day)
);
CREATE INDEX daily_counts ON daily_amounts (currency, inbound, day, payment_count);

-- The latest status of each review or dispute that a processor has on a payment.
CREATE TABLE notice (
  txn_id TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, import_id BIGINT, PRIMARY KEY (txn_id, id)
) WITHOUT ROWID;

ALTER TABLE waiting ADD COLUMN is_alert BIGINT NOT NULL DEFAULT 0;
UPDATE waiting SET is_alert = 1 WHERE record LIKE '%"alert":[%';

-- The ids of all the signals that the case shows; `signature` has only the strong ones.
ALTER TABLE queue ADD COLUMN signals TEXT;

-- done_by is the first of two accounts to mark the action as done by hand.
ALTER TABLE action ADD COLUMN target TEXT NOT NULL DEFAULT '';
ALTER TABLE action ADD COLUMN done_by TEXT;
CREATE INDEX action_by_target ON action (target, decision);
CREATE INDEX action_by_due_time ON action (due_at, decision) WHERE outstanding = 1 AND due_at IS NOT NULL;
CREATE INDEX action_by_confirmation_time ON action (confirmed_at) WHERE outstanding = 1 AND due_at IS NOT NULL;

-- Derived: the attribute entities in each customer's profile, such as a phone number.
CREATE TABLE customer_entity (
  entity TEXT NOT NULL, opened_at BIGINT NOT NULL, customer_id TEXT NOT NULL, PRIMARY KEY (entity, opened_at, customer_id)
) WITHOUT ROWID;

-- One row per imported file or stream that has written a record. audit_seq and previous_settings are from its start.
CREATE TABLE import (
  id BIGINT PRIMARY KEY, file TEXT NOT NULL, account TEXT NOT NULL, started_at BIGINT NOT NULL, audit_seq BIGINT NOT NULL,
  previous_settings TEXT NOT NULL, added BIGINT NOT NULL, updated BIGINT NOT NULL, undone_at BIGINT
);

-- The rows that each import overwrote or deleted. row_key and row_values are JSON arrays; erasure sets row_values to null.
CREATE TABLE replaced_row (
  import_id BIGINT NOT NULL, table_name TEXT NOT NULL, row_key TEXT NOT NULL, previous_import_id BIGINT, row_values TEXT,
  PRIMARY KEY (import_id, table_name, row_key)
) WITHOUT ROWID;

-- updated_at is the source's newest event time, and value_times has the times of the values from older events.
-- import_id is the import that last wrote the row.
ALTER TABLE txn ADD COLUMN updated_at BIGINT;
ALTER TABLE txn ADD COLUMN value_times TEXT;
ALTER TABLE txn ADD COLUMN import_id BIGINT;
ALTER TABLE alert ADD COLUMN updated_at BIGINT;
ALTER TABLE alert ADD COLUMN value_times TEXT;
ALTER TABLE alert ADD COLUMN import_id BIGINT;
ALTER TABLE customer ADD COLUMN updated_at BIGINT;
ALTER TABLE customer ADD COLUMN value_times TEXT;
ALTER TABLE customer ADD COLUMN import_id BIGINT;
ALTER TABLE device ADD COLUMN import_id BIGINT;
ALTER TABLE outcome ADD COLUMN import_id BIGINT;
ALTER TABLE waiting ADD COLUMN import_id BIGINT;

CREATE INDEX txn_frauds ON txn (at, txn_id, amount, currency, status, outcome_at, customer_id, card_id) WHERE is_fraud = 1;
CREATE INDEX outcome_frauds ON outcome (dated) WHERE is_fraud = 1;

-- loss_rank orders by recommendation, and then by expected loss. Until a row is scored again, it follows the score.
ALTER TABLE queue ADD COLUMN loss_rank DOUBLE PRECISION NOT NULL DEFAULT -1e9;
-- The same, but on a row that stands for a group it is that of the group's total loss.
ALTER TABLE queue ADD COLUMN group_rank DOUBLE PRECISION NOT NULL DEFAULT -1e9;
UPDATE queue SET loss_rank = CASE recommendation WHEN 'FLAG' THEN 2000 WHEN 'REVIEW' THEN 1000 ELSE 0 END + score / 100.0,
  group_rank = CASE recommendation WHEN 'FLAG' THEN 2000 WHEN 'REVIEW' THEN 1000 ELSE 0 END + score / 100.0
  WHERE revision > 0 AND status <> 'closed';
ALTER TABLE queue ADD COLUMN pattern TEXT;
-- Whether the customer, in the latest call that settled it, did not recognise the payment.
ALTER TABLE queue ADD COLUMN is_disputed BIGINT NOT NULL DEFAULT 0;
CREATE INDEX queue_disputed ON queue (alert_id) WHERE is_disputed = 1;

-- The alert's group, with the reasons as a JSON array. Suggestions never change a membership that is manual.
ALTER TABLE queue ADD COLUMN investigation BIGINT;
ALTER TABLE queue ADD COLUMN group_reasons TEXT;
ALTER TABLE queue ADD COLUMN is_manual BIGINT NOT NULL DEFAULT 0;
-- Derived: 1 on the row that stands for its group in the queue, and 2 on the rows that it hides.
ALTER TABLE queue ADD COLUMN folding BIGINT NOT NULL DEFAULT 0;
CREATE INDEX queue_by_loss ON queue (group_rank, alert_id, status, snoozed_until, folding) WHERE status <> 'closed';
CREATE INDEX queue_by_investigation ON queue (investigation, folding, alert_id, amount, currency) WHERE investigation IS NOT NULL;
CREATE INDEX queue_hidden ON queue (folding) WHERE folding = 2;
-- A group that is only suggested has no row here.
CREATE TABLE investigation (id BIGINT PRIMARY KEY, owner TEXT) WITHOUT ROWID;
CREATE TABLE investigation_event (investigation BIGINT NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (investigation, seq)) WITHOUT ROWID;

-- Block, watch and allow lists. An imported block or allow entry is a proposal until it has passed the gate.
CREATE TABLE list_entry (
  entity TEXT NOT NULL, list TEXT NOT NULL, added_at BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (entity, list)
) WITHOUT ROWID;
CREATE INDEX list_entry_by_time ON list_entry (added_at);
CREATE TABLE list_proposal (
  entity TEXT NOT NULL, list TEXT NOT NULL, added_at BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (entity, list)
) WITHOUT ROWID;

-- The personal texts of an event, which `domain/audit_format.rs` describes.
ALTER TABLE audit ADD COLUMN texts TEXT;

-- The customers whose data must not be erased.
CREATE TABLE legal_hold (customer_id TEXT PRIMARY KEY, seq BIGINT NOT NULL) WITHOUT ROWID;

-- Derived from the decision that closed the alert, and null while it is open.
ALTER TABLE queue ADD COLUMN decided_at BIGINT;
ALTER TABLE queue ADD COLUMN decided_by TEXT;
ALTER TABLE queue ADD COLUMN verdict TEXT;
ALTER TABLE queue ADD COLUMN decided_recommendation TEXT;
ALTER TABLE queue ADD COLUMN is_overruled BIGINT;
ALTER TABLE queue ADD COLUMN is_held BIGINT;
-- Derived: whether the imported outcome is fraud, and whether the payment was declined or cancelled.
ALTER TABLE queue ADD COLUMN outcome BIGINT;
ALTER TABLE queue ADD COLUMN is_void BIGINT NOT NULL DEFAULT 0;

-- The report reads only these indexes.
CREATE INDEX queue_results ON queue (
  decided_at, raised_at, deadline, verdict, decided_recommendation, is_overruled, outcome, decided_by, rule, signals
) WHERE decided_at IS NOT NULL;
CREATE INDEX queue_frauds ON queue (anchor, alert_id, txn_id, amount, currency, verdict, is_held, is_void, customer_id, card_id)
  WHERE (outcome = 1 OR outcome IS NULL AND verdict = 'fraud');
CREATE INDEX queue_by_payment_time ON queue (anchor);
CREATE INDEX decision_undos ON decision (id) WHERE ruling LIKE '%"undoes":%';

-- The decisions that were drawn for quality review. sample is the seq of the draw.
CREATE TABLE review (
  decision BIGINT PRIMARY KEY, sample BIGINT NOT NULL, position BIGINT NOT NULL, reviewer TEXT, agrees BIGINT
) WITHOUT ROWID;

-- Erasure and retention read the values that imports have overwritten.
CREATE INDEX audit_record_changes ON audit (seq) WHERE body LIKE '%,{"record_changed":%';
