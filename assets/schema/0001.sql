-- Times are microseconds since 1970 in UTC, amounts are ten-thousandths, truth is 0 or 1.
-- A released migration is never edited.

CREATE TABLE setting (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- Records, as imported.

CREATE TABLE txn (
  txn_id TEXT PRIMARY KEY, customer_id TEXT NOT NULL, at BIGINT NOT NULL, amount BIGINT NOT NULL,
  currency TEXT, direction TEXT, status TEXT, payee TEXT, payee_id TEXT, country TEXT,
  device_id TEXT, card_id TEXT, card_present BIGINT,
  is_fraud BIGINT, outcome_at BIGINT, label_delay_seconds BIGINT
) WITHOUT ROWID;

CREATE TABLE alert (
  alert_id TEXT PRIMARY KEY, customer_id TEXT NOT NULL, rule TEXT, raised_at BIGINT, txn_id TEXT, at BIGINT, amount BIGINT,
  currency TEXT, direction TEXT, status TEXT, payee TEXT, payee_id TEXT, country TEXT,
  device_id TEXT, card_id TEXT, card_present BIGINT,
  extra TEXT NOT NULL, imported_at BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX alert_by_txn ON alert (txn_id) WHERE txn_id IS NOT NULL;

CREATE TABLE customer (
  customer_id TEXT PRIMARY KEY, name TEXT, home_country TEXT, avg_txn_amount BIGINT, currency TEXT,
  opened_at BIGINT, contact_changed_at BIGINT, extra TEXT NOT NULL, search TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE device (
  device_id TEXT NOT NULL, customer_id TEXT NOT NULL, first_seen BIGINT, PRIMARY KEY (device_id, customer_id)
) WITHOUT ROWID;
CREATE INDEX device_by_customer ON device (customer_id);

-- One row for each date on which something was reported about a payment or an alert.
CREATE TABLE outcome (
  subject TEXT NOT NULL, dated BIGINT NOT NULL, is_fraud BIGINT NOT NULL, outcome_at BIGINT, label_delay_seconds BIGINT,
  PRIMARY KEY (subject, dated)
) WITHOUT ROWID;

-- Other names under which a processor refers to a payment, and the records that wait for theirs to arrive.
CREATE TABLE txn_alias (alias TEXT NOT NULL, txn_id TEXT NOT NULL, PRIMARY KEY (alias, txn_id)) WITHOUT ROWID;
CREATE TABLE waiting (reference TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (reference, id)) WITHOUT ROWID;

-- Derived: each entity's payments in order of time, packed some forty to a row.
CREATE TABLE timeline (entity TEXT NOT NULL, start BLOB NOT NULL, entries BLOB NOT NULL, PRIMARY KEY (entity, start));

-- Cases.

CREATE TABLE policy (hash TEXT PRIMARY KEY, text TEXT NOT NULL);

CREATE TABLE revision (
  alert_id TEXT NOT NULL, number BIGINT NOT NULL, created_at BIGINT NOT NULL, policy TEXT NOT NULL,
  facts_version BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (alert_id, number)
);

CREATE TABLE model_notes (alert_id TEXT NOT NULL, revision BIGINT NOT NULL, notes TEXT NOT NULL, PRIMARY KEY (alert_id, revision));

-- Where each alert stands now.
CREATE TABLE queue (
  alert_id TEXT PRIMARY KEY, customer_id TEXT NOT NULL, txn_id TEXT, rule TEXT, payee TEXT, payee_search TEXT,
  card_id TEXT, device_id TEXT, country TEXT, amount BIGINT, currency TEXT,
  raised_at BIGINT NOT NULL, anchor BIGINT NOT NULL, search TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0, digest TEXT, score BIGINT, recommendation TEXT, actions TEXT, signature TEXT,
  rank DOUBLE PRECISION NOT NULL DEFAULT -1e9, worth DOUBLE PRECISION NOT NULL DEFAULT 0, deadline BIGINT NOT NULL,
  status TEXT NOT NULL DEFAULT 'open', mark TEXT, last_decision BIGINT, owner TEXT, snoozed_until BIGINT,
  claimed_by TEXT, claimed_until BIGINT, noted BIGINT NOT NULL DEFAULT 0,
  decided_label TEXT, labels TEXT, labelled_at BIGINT
);
-- Holds what a typed word is looked for in, so that filtering does not read the table.
CREATE INDEX queue_by_rank ON queue (rank, alert_id, status, snoozed_until, recommendation, score, mark, owner, search)
  WHERE status <> 'closed';
CREATE INDEX queue_by_advice ON queue (recommendation, status) WHERE status <> 'closed';
CREATE INDEX queue_by_worth ON queue (worth, alert_id) WHERE status <> 'closed';
CREATE INDEX queue_by_age ON queue (raised_at, alert_id) WHERE status <> 'closed';
CREATE INDEX queue_by_deadline ON queue (deadline, alert_id) WHERE status <> 'closed';
CREATE INDEX queue_snoozed ON queue (snoozed_until) WHERE snoozed_until IS NOT NULL;
CREATE INDEX queue_closed ON queue (last_decision, alert_id, status) WHERE status = 'closed';
CREATE INDEX queue_precedents ON queue (signature, labelled_at) WHERE labelled_at IS NOT NULL AND signature IS NOT NULL;

CREATE TABLE alert_entity (
  alert_id TEXT NOT NULL, entity TEXT NOT NULL, is_open BIGINT NOT NULL, anchor BIGINT NOT NULL,
  PRIMARY KEY (alert_id, entity)
) WITHOUT ROWID;
CREATE INDEX alert_entity_by_entity ON alert_entity (entity, is_open, anchor);

-- A lease moves due_at to its end and names its holder.
CREATE TABLE work (
  alert_id TEXT NOT NULL, kind TEXT NOT NULL, due_at BIGINT NOT NULL, priority DOUBLE PRECISION NOT NULL,
  stamp BIGINT NOT NULL, holder TEXT, PRIMARY KEY (alert_id, kind)
) WITHOUT ROWID;
CREATE INDEX work_in_order ON work (kind, due_at, priority);

CREATE TABLE draft (alert_id TEXT NOT NULL, author TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (alert_id, author));

-- The record.

CREATE TABLE audit (seq INTEGER PRIMARY KEY, alert_id TEXT, topic TEXT, body TEXT NOT NULL, hash BLOB NOT NULL);
CREATE INDEX audit_by_alert ON audit (alert_id, seq) WHERE alert_id IS NOT NULL;
CREATE INDEX audit_by_topic ON audit (alert_id, topic, seq) WHERE topic IS NOT NULL;

CREATE TABLE decision (id INTEGER PRIMARY KEY, alert_id TEXT NOT NULL, at BIGINT NOT NULL, actor TEXT NOT NULL, ruling TEXT NOT NULL);
CREATE INDEX decision_by_alert ON decision (alert_id, id);

CREATE TABLE action (
  id TEXT PRIMARY KEY, alert_id TEXT NOT NULL, decision BIGINT NOT NULL, lane TEXT NOT NULL, body TEXT NOT NULL,
  state TEXT NOT NULL, outstanding BIGINT NOT NULL, remark TEXT, attempts BIGINT NOT NULL,
  confirmed_at BIGINT NOT NULL, due_at BIGINT
);
CREATE INDEX action_by_lane ON action (lane, decision);
CREATE INDEX action_outstanding ON action (decision) WHERE outstanding = 1;

CREATE TABLE action_use (action_id TEXT NOT NULL, decision BIGINT NOT NULL, PRIMARY KEY (action_id, decision)) WITHOUT ROWID;
