DROP INDEX queue_to_sift;
DROP INDEX queue_closed;

UPDATE action SET target = coalesce(body ->> CASE
  WHEN body ->> 'action' LIKE '%card' THEN 'card_id' WHEN body ->> 'action' LIKE '%payment' THEN 'txn_id' ELSE 'customer_id' END, '');
UPDATE queue SET signals = (
  SELECT coalesce(group_concat(signal.value ->> 'id', ' '), '') FROM revision, json_each(body, '$[1].signals') signal
  WHERE revision.alert_id = queue.alert_id AND number = queue.revision AND substr(signal.value ->> 'id', 1, 1) <> '_'
) WHERE revision > 0;

-- A word in a filter also matches attribute values. The final U+001F marks the list of values as possibly incomplete.
UPDATE queue SET search = search || coalesce(' ' || (
  SELECT lower(group_concat(value, ' ')) || char(31) FROM (
    SELECT extra FROM alert WHERE alert_id = queue.alert_id UNION ALL SELECT extra FROM customer WHERE customer_id = queue.customer_id
  ) records, json_each(extra)
), '') WHERE alert_id IN (SELECT alert_id FROM alert WHERE extra <> '{}')
  OR customer_id IN (SELECT customer_id FROM customer WHERE extra <> '{}');

-- As before, with `signals` for `signature`, and with `loss_rank`.
CREATE INDEX queue_to_sift ON queue (
  alert_id, status, snoozed_until, search, mark, owner, recommendation, score, rank, worth, raised_at, deadline, amount,
  currency, country, claimed_by, claimed_until, noted, customer_id, txn_id, rule, payee_search, card_id, device_id, signals,
  loss_rank
) WHERE status <> 'closed';
CREATE INDEX queue_closed ON queue (
  last_decision, alert_id, status, score, amount, raised_at, recommendation, mark, country, currency, owner, snoozed_until,
  customer_id, device_id, card_id, payee_search, rule, signals, decided_at, decided_by, verdict
) WHERE status = 'closed';

CREATE TRIGGER tally_delete AFTER DELETE ON queue BEGIN
  UPDATE queue_tally SET alerts = alerts - 1 WHERE kind = iif(OLD.status = 'closed', 'closed', coalesce(OLD.recommendation, 'unscored'));
END;
CREATE TRIGGER reworded_delete AFTER DELETE ON queue BEGIN
  INSERT INTO reworded VALUES (OLD.rowid, OLD.search) ON CONFLICT DO NOTHING;
END;

-- An erasure records its event first, and only then changes these tables.
DROP TRIGGER audit_no_update;
DROP TRIGGER decision_no_update;
DROP TRIGGER revision_no_update;
DROP TRIGGER revision_no_delete;
CREATE VIEW erasure_in_progress AS SELECT 1 WHERE (SELECT topic FROM audit ORDER BY seq DESC LIMIT 1) = 'erasure';
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit WHEN NOT EXISTS (SELECT 1 FROM erasure_in_progress)
  BEGIN SELECT RAISE(ABORT, 'the audit is append-only'); END;
CREATE TRIGGER decision_no_update BEFORE UPDATE ON decision WHEN NOT EXISTS (SELECT 1 FROM erasure_in_progress)
  BEGIN SELECT RAISE(ABORT, 'decisions are append-only'); END;
CREATE TRIGGER revision_no_update BEFORE UPDATE ON revision WHEN NOT EXISTS (SELECT 1 FROM erasure_in_progress)
  BEGIN SELECT RAISE(ABORT, 'revisions are append-only'); END;
CREATE TRIGGER revision_no_delete BEFORE DELETE ON revision WHEN NOT EXISTS (SELECT 1 FROM erasure_in_progress)
  BEGIN SELECT RAISE(ABORT, 'revisions are append-only'); END;
