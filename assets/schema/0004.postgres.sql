UPDATE action SET target = coalesce(parsed(body) ->> CASE WHEN parsed(body) ->> 'action' LIKE '%card' THEN 'card_id'
  WHEN parsed(body) ->> 'action' LIKE '%payment' THEN 'txn_id' ELSE 'customer_id' END, '');
UPDATE queue SET signals = (
  SELECT coalesce(string_agg(signal ->> 'id', ' '), '') FROM revision, jsonb_array_elements(parsed(body) -> 1 -> 'signals') signal
  WHERE revision.alert_id = queue.alert_id AND number = queue.revision AND left(signal ->> 'id', 1) <> '_'
) WHERE revision > 0;

-- Unlogged, so it is empty in a base backup and on a promoted standby, which otherwise look like the original.
CREATE UNLOGGED TABLE instance (is_only_row BOOLEAN PRIMARY KEY DEFAULT TRUE CHECK (is_only_row), marker TEXT NOT NULL);
INSERT INTO instance (marker) VALUES ('');

-- The same checks as before, and those on the new events, made once per statement.
DROP TRIGGER check_event ON audit;
DROP FUNCTION check_event;
CREATE FUNCTION check_events() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
DECLARE
  me TEXT := CASE WHEN session_user IN ('code', 'model') THEN 'user:' ELSE '' END || session_user;
  violation TEXT;
BEGIN
  SELECT min(CASE
    WHEN (hash = sha256(previous || convert_to(body, 'UTF8')) AND (event ->> 1)::BIGINT = seq
      AND event ->> 3 IS NOT DISTINCT FROM alert_id AND kind IS NOT NULL AND event ->> 0 = '2') IS NOT TRUE
      THEN 'an event must continue the chain'
    WHEN event ->> 5 IN ('code', 'model') AND kind IN ('stage_start', 'stage_failed', 'tool_call', 'tool_result', 'tool_denied',
      'scored', 'model_turn', 'model_summary', 'sentence_withheld', 'model_done', 'answer', 'action_state', 'woken', 'decision_sent',
      'log_sealed') THEN NULL
    WHEN event ->> 5 IS DISTINCT FROM me THEN 'an event cannot be written in another''s name'
    WHEN kind LIKE 'policy%' AND NOT is_in('lead') THEN 'only a lead may adopt a policy'
    WHEN kind IN ('erased', 'retention_set') AND NOT is_in('lead') THEN 'only a lead may erase data'
    WHEN kind LIKE 'legal_hold%' AND NOT is_in('lead') THEN 'only a lead may change a legal hold'
    WHEN kind = 'import_undone' AND NOT is_in('lead') THEN 'only a lead may undo an import'
    WHEN is_in('analyst') THEN NULL
    WHEN kind = 'decision' THEN 'only an analyst may decide'
    WHEN kind LIKE 'action%' THEN 'only an analyst may send an action again or mark it as done'
    WHEN kind IN ('call', 'investigation', 'sample_drawn', 'reviewed') THEN 'only an analyst may work on a case'
    WHEN kind LIKE 'list%' AND event -> 6 -> kind ->> 'list' IS DISTINCT FROM 'watch'
      THEN 'only an analyst may change the block list or the allow list'
  END) INTO violation FROM (
    SELECT *, (SELECT jsonb_object_keys(event -> 6)) AS kind,
      CASE WHEN seq = 1 THEN decode(repeat('00', 32), 'hex') ELSE (SELECT hash FROM audit WHERE seq = events.seq - 1) END AS previous
    FROM (SELECT *, parsed(body) AS event FROM new_events OFFSET 0) events OFFSET 0
  ) events;
  IF violation IS NOT NULL THEN PERFORM demand(FALSE, violation); END IF;
  RETURN NULL;
END $$;
CREATE TRIGGER check_events AFTER INSERT ON audit REFERENCING NEW TABLE AS new_events FOR EACH STATEMENT EXECUTE FUNCTION check_events();

-- These rows have 2 to 8 KB and are written often, so compressing them costs more than it saves.
ALTER TABLE timeline SET (toast_tuple_target = 8160);
ALTER TABLE revision SET (toast_tuple_target = 8160);
ALTER TABLE daily_amounts SET (toast_tuple_target = 8160);
ALTER TABLE timeline_log ALTER records SET STORAGE EXTERNAL;
ALTER TABLE screening_batch ALTER payments SET STORAGE EXTERNAL;

-- A word in a filter can also be a mark or an owner.
CREATE INDEX queue_by_mark ON queue (mark) WHERE mark IS NOT NULL;
CREATE INDEX queue_by_owner ON queue (lower(owner)) WHERE owner IS NOT NULL;
CREATE FUNCTION list_json_texts(texts TEXT) RETURNS TABLE (value TEXT) LANGUAGE sql IMMUTABLE ROWS 10
  AS 'SELECT jsonb_array_elements_text(texts::jsonb)';
-- The ids of the rows whose `search` matches every pattern of a JSON array. A trigram index needs the bitmap scan that
-- the client's sessions turn off.
CREATE FUNCTION find_by_trigrams(relation TEXT, id_column TEXT, patterns TEXT, max_count BIGINT) RETURNS TABLE (value TEXT)
LANGUAGE plpgsql STABLE ROWS 10 SET enable_bitmapscan = on SET enable_indexscan = off AS $$
BEGIN
  RETURN QUERY EXECUTE format('SELECT %I FROM %I WHERE %s LIMIT %s', id_column, relation,
    (SELECT string_agg(format('search LIKE %L', pattern), ' AND ') FROM list_json_texts(patterns) list (pattern)), max_count);
END $$;

CREATE OR REPLACE FUNCTION is_own_target(of_alert TEXT, one JSONB) RETURNS BOOLEAN
LANGUAGE plpgsql STABLE SET search_path = triagedesk, pg_temp AS $$
BEGIN
  RETURN EXISTS (SELECT FROM alert a LEFT JOIN txn t ON t.txn_id = a.txn_id
      WHERE alert_id = of_alert AND a.customer_id = one ->> 'customer_id'
      AND (one ->> 'action' NOT LIKE '%payment' OR a.txn_id = one ->> 'txn_id')
      AND (one ->> 'action' NOT LIKE '%payee' OR one ->> 'payee' IN (a.payee_id, a.payee, t.payee_id, t.payee, t.customer_id)))
    OR EXISTS (SELECT FROM decision, jsonb_array_elements(parsed(ruling) -> 'actions') issued
      WHERE alert_id = of_alert AND issued - 'id' - 'action' = one - 'action');
END $$;

CREATE FUNCTION check_list_entry() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(coalesce(NEW.list, 'watch') = 'watch' AND coalesce(OLD.list, 'watch') = 'watch' OR is_in('analyst'),
    'only an analyst may change the block list or the allow list');
  RETURN NULL;
END $$;
CREATE TRIGGER check_list_entry AFTER INSERT OR UPDATE OR DELETE ON list_entry FOR EACH ROW EXECUTE FUNCTION check_list_entry();

CREATE FUNCTION strip_texts(decision JSONB) RETURNS JSONB LANGUAGE sql IMMUTABLE RETURN decision - '{reason,note,summary}'::TEXT[];

CREATE OR REPLACE FUNCTION check_decision() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
DECLARE
  said JSONB := parsed(NEW.ruling);
  four_eyes JSONB := (SELECT value FROM setting WHERE name = 'four_eyes')::jsonb;
  first decision := (SELECT d FROM decision d WHERE d.id = (said ->> 'seconds')::BIGINT AND d.alert_id = NEW.alert_id);
  orders JSONB := (SELECT coalesce(jsonb_agg(issued - 'id'), '[]') FROM jsonb_array_elements(said -> 'actions') issued);
  undone JSONB := (SELECT parsed(ruling) -> 'actions' FROM decision WHERE id = (said ->> 'undoes')::BIGINT AND alert_id = NEW.alert_id);
  is_within_limit BOOLEAN := (
    SELECT coalesce(a.amount, t.amount) <= (four_eyes -> 'limits' ->> CASE WHEN a.amount IS NULL
      THEN coalesce(t.currency, a.currency) ELSE coalesce(a.currency, t.currency) END)::BIGINT
    FROM alert a LEFT JOIN txn t ON t.txn_id = a.txn_id AND (t.customer_id = a.customer_id OR t.payee_id = a.customer_id
      AND coalesce(t.is_transfer = 1, t.card_id IS NULL AND t.payee_id !~ '^[0-9]{0,7}$'))
    WHERE a.alert_id = NEW.alert_id);
BEGIN
  PERFORM demand(NEW.actor = session_user, 'a decision cannot be made in another''s name');
  PERFORM demand((SELECT strip_texts(parsed(body) -> 6 -> 'decision') = strip_texts(said) FROM audit
    WHERE seq = NEW.id AND alert_id = NEW.alert_id), 'a decision needs its audit event');
  PERFORM demand(NOT said ? 'undoes' OR undone IS NOT NULL, 'only a decision on the same alert can be undone');
  PERFORM demand(NOT EXISTS (SELECT FROM jsonb_array_elements(orders) one WHERE NOT is_own_target(NEW.alert_id, one)),
    'an action must be on the alert''s own customer and payment');
  IF said ? 'awaits_second' THEN
    PERFORM demand(jsonb_typeof(said -> 'awaits_second') = 'array' AND orders = '[]', 'a first approval issues nothing');
  ELSIF said ? 'seconds' THEN
    PERFORM demand(first.actor <> NEW.actor, 'the second approval must come from another account');
    PERFORM demand(parsed(first.ruling) -> 'awaits_second' = orders AND parsed(first.ruling) -> 'verdict' = said -> 'verdict'
      AND (parsed(first.ruling) -> 'revision' = said -> 'revision' OR said ->> 'verdict' IN ('fraud', 'suspected'))
      AND first.id = (SELECT max(id) FROM decision WHERE alert_id = NEW.alert_id), 'the second approval must be of what the first asked for');
  ELSE
    PERFORM demand(NOT EXISTS (SELECT FROM jsonb_array_elements(orders || coalesce(undone, '[]')) one
      WHERE four_eyes -> 'actions' ? regexp_replace(replace(one ->> 'action', 'release', 'hold'), '^un', '')
        OR four_eyes -> 'actions' ? (one ->> 'action')),
      'that action takes two people');
    PERFORM demand(four_eyes ->> 'limits' IS NULL OR said ->> 'verdict' IS NULL AND orders = '[]' AND undone IS NULL OR is_within_limit,
      'that amount takes two people');
  END IF;
  RETURN NEW;
END $$;

CREATE FUNCTION check_done_by_hand() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(is_in('analyst'), 'only an analyst may mark an action as done');
  PERFORM demand(NEW.done_by IS NOT DISTINCT FROM OLD.done_by OR NEW.done_by = session_user,
    'an action cannot be marked in another''s name');
  PERFORM demand(NEW.state <> 'done_by_hand' OR OLD.done_by <> session_user OR NOT EXISTS (
      SELECT FROM decision WHERE parsed(ruling) ? 'seconds'
        AND id IN (SELECT NEW.decision UNION SELECT decision FROM action_use WHERE action_id = NEW.id)),
    'marking that action as done takes two people');
  RETURN NEW;
END $$;
CREATE TRIGGER check_done_by_hand BEFORE UPDATE ON action FOR EACH ROW
  WHEN (NEW.state = 'done_by_hand' AND OLD.state <> 'done_by_hand' OR NEW.done_by IS DISTINCT FROM OLD.done_by)
  EXECUTE FUNCTION check_done_by_hand();

-- The JSON text of a member of a flat object that has no whitespace between tokens. Unlike `->`, it parses no other member.
CREATE FUNCTION get_json_member(object TEXT, name TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE
  RETURN substring(split_part(object, '"' || name || '":', 2) FROM '^(?:"(?:[^"\\]|\\.)*"|[^",}]+)');

-- A word in a filter also matches attribute values. The final U+001F marks the list of values as possibly incomplete.
UPDATE queue SET search = search || coalesce(' ' || (
  SELECT lower(string_agg(value, ' ')) || chr(31) FROM (
    SELECT extra FROM alert WHERE alert_id = queue.alert_id UNION ALL SELECT extra FROM customer WHERE customer_id = queue.customer_id
  ) records, jsonb_each_text(parsed(extra))
), '') WHERE alert_id IN (SELECT alert_id FROM alert WHERE extra <> '{}')
  OR customer_id IN (SELECT customer_id FROM customer WHERE extra <> '{}');

-- These three tables change only after a lead has recorded an erasure in the same transaction, and then only in their texts.
CREATE FUNCTION require_erasure() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(is_in('lead') AND (SELECT topic = 'erasure' AND xmin = pg_current_xact_id()::xid FROM audit ORDER BY seq DESC LIMIT 1),
    TG_TABLE_NAME || ' is append-only');
  RETURN NULL;
END $$;
DROP TRIGGER append_only ON audit;
DROP TRIGGER append_only ON decision;
DROP TRIGGER append_only ON revision;
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE OR UPDATE OF seq, alert_id, topic, hash ON audit EXECUTE FUNCTION append_only();
CREATE TRIGGER append_only BEFORE DELETE OR TRUNCATE OR UPDATE OF id, alert_id, at, actor ON decision EXECUTE FUNCTION append_only();
CREATE TRIGGER append_only BEFORE TRUNCATE ON revision EXECUTE FUNCTION append_only();
CREATE TRIGGER require_erasure BEFORE UPDATE ON audit EXECUTE FUNCTION require_erasure();
CREATE TRIGGER require_erasure BEFORE UPDATE ON decision EXECUTE FUNCTION require_erasure();
CREATE TRIGGER require_erasure BEFORE UPDATE OR DELETE ON revision EXECUTE FUNCTION require_erasure();
CREATE TRIGGER keep_body BEFORE UPDATE ON audit FOR EACH ROW
  WHEN (NEW.body <> OLD.body AND (OLD.body NOT LIKE '[1,%' OR parsed(NEW.body) - 6 <> parsed(OLD.body) - 6)) EXECUTE FUNCTION append_only();
CREATE TRIGGER keep_ruling BEFORE UPDATE ON decision FOR EACH ROW
  WHEN (strip_texts(parsed(NEW.ruling)) <> strip_texts(parsed(OLD.ruling))) EXECUTE FUNCTION append_only();

CREATE TRIGGER tally_delete AFTER DELETE ON queue FOR EACH ROW EXECUTE FUNCTION keep_tally();

CREATE FUNCTION check_lead_setting() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(NEW.name IS DISTINCT FROM 'retention' OR is_in('lead'), 'only a lead may erase data');
  PERFORM demand(TG_OP <> 'DELETE' OR OLD.name LIKE 'import %' OR OLD.name = 'label_delay', 'that setting cannot be deleted');
  RETURN NULL;
END $$;
CREATE TRIGGER check_lead_setting AFTER INSERT OR UPDATE OR DELETE ON setting FOR EACH ROW EXECUTE FUNCTION check_lead_setting();

CREATE FUNCTION check_review() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(OLD.reviewer IS NULL, 'a review cannot be changed');
  PERFORM demand(NEW.reviewer = session_user, 'a review cannot be made in another''s name');
  PERFORM demand((SELECT actor <> session_user FROM decision WHERE id = NEW.decision), 'a review must come from another account');
  RETURN NEW;
END $$;
CREATE TRIGGER check_review BEFORE UPDATE ON review FOR EACH ROW EXECUTE FUNCTION check_review();
