-- All that a view, a filter or an order can ask of an open alert, so that one pass over it answers.
CREATE INDEX queue_to_sift ON queue (
  alert_id, status, snoozed_until, search, mark, owner, recommendation, score, rank, worth, raised_at, deadline, amount,
  currency, country, claimed_by, claimed_until, noted, customer_id, txn_id, rule, payee_search, card_id, device_id, signature
) WHERE status <> 'closed';

CREATE TRIGGER tally_insert AFTER INSERT ON queue BEGIN
  UPDATE queue_tally SET alerts = alerts + 1 WHERE kind = iif(NEW.status = 'closed', 'closed', coalesce(NEW.recommendation, 'unscored'));
END;
CREATE TRIGGER tally_update AFTER UPDATE OF status, recommendation ON queue
WHEN NEW.status <> OLD.status OR NEW.recommendation IS NOT OLD.recommendation BEGIN
  UPDATE queue_tally SET alerts = alerts - 1 WHERE kind = iif(OLD.status = 'closed', 'closed', coalesce(OLD.recommendation, 'unscored'));
  UPDATE queue_tally SET alerts = alerts + 1 WHERE kind = iif(NEW.status = 'closed', 'closed', coalesce(NEW.recommendation, 'unscored'));
END;

-- An index ends in the rowid anyway, and that is `seq`.
DROP INDEX audit_by_alert;
CREATE INDEX audit_by_alert ON audit (alert_id) WHERE alert_id IS NOT NULL;

-- Which rows of the queue have which three letters in their `search`, so that a name is found without reading them all.
CREATE VIRTUAL TABLE queue_trigrams USING fts5 (
  search, content = '', columnsize = 0, detail = none, tokenize = 'trigram case_sensitive 1'
);
INSERT INTO queue_trigrams (rowid, search) SELECT rowid, search FROM queue;

-- The index is slow to change a row at a time, so changes wait here until a commit finds enough of them.
CREATE TABLE reworded (place INTEGER PRIMARY KEY, was TEXT);
CREATE TRIGGER reworded_insert AFTER INSERT ON queue BEGIN
  INSERT INTO reworded VALUES (NEW.rowid, NULL) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER reworded_update AFTER UPDATE OF search ON queue WHEN NEW.search <> OLD.search BEGIN
  INSERT INTO reworded VALUES (NEW.rowid, OLD.search) ON CONFLICT DO NOTHING;
END;
