-- What PostgreSQL itself enforces. {desk} is the database's name, with which the names of its four roles begin.

CREATE TABLE schema_version (version BIGINT NOT NULL);

-- Its lock orders the writers. Its rows tell a client whose connection broke whether its commit went through.
CREATE TABLE last_write (session BIGINT PRIMARY KEY, serial BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL);

CREATE FUNCTION begin_write(this_session BIGINT, this_serial BIGINT) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = triagedesk, pg_temp AS $$
BEGIN
  LOCK TABLE last_write IN EXCLUSIVE MODE;
  IF this_serial = 1 THEN DELETE FROM last_write WHERE at < now() - interval '1 day'; END IF;
  INSERT INTO last_write VALUES (this_session, this_serial, now())
    ON CONFLICT (session) DO UPDATE SET serial = excluded.serial, at = excluded.at;
  PERFORM pg_notify('triagedesk', '');
END $$;

CREATE FUNCTION demand(holds BOOLEAN, rule TEXT) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF holds IS NOT TRUE THEN RAISE EXCEPTION '%', rule USING ERRCODE = 'check_violation'; END IF;
END $$;

CREATE FUNCTION is_in(part TEXT) RETURNS BOOLEAN LANGUAGE sql STABLE
  RETURN pg_has_role(session_user, ('{desk}_' || part)::name, 'member');

-- PostgreSQL's JSON cannot hold a NUL, which a stranger's text may.
CREATE FUNCTION parsed(body TEXT) RETURNS JSONB LANGUAGE sql IMMUTABLE RETURN replace(body, '\u0000', '\u0020')::jsonb;

CREATE FUNCTION append_only() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'check_violation';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit EXECUTE FUNCTION append_only();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON decision EXECUTE FUNCTION append_only();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON revision EXECUTE FUNCTION append_only();

CREATE FUNCTION check_event() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
DECLARE
  event JSONB := parsed(NEW.body);
  kind TEXT := (SELECT * FROM jsonb_object_keys(event -> 6));
  me TEXT := CASE WHEN session_user IN ('code', 'model') THEN 'user:' ELSE '' END || session_user;
  previous BYTEA := CASE WHEN NEW.seq = 1 THEN decode(repeat('00', 32), 'hex') ELSE (SELECT hash FROM audit WHERE seq = NEW.seq - 1) END;
BEGIN
  PERFORM demand(NEW.hash = sha256(previous || convert_to(NEW.body, 'UTF8')) AND (event ->> 1)::BIGINT = NEW.seq
    AND event ->> 3 IS NOT DISTINCT FROM NEW.alert_id, 'an event must continue the chain');
  IF event ->> 5 IN ('code', 'model') AND kind IN ('stage_start', 'stage_failed', 'tool_call', 'tool_result', 'tool_denied',
    'scored', 'model_turn', 'model_summary', 'sentence_withheld', 'model_done', 'answer', 'action_state', 'woken') THEN
    RETURN NEW;
  END IF;
  PERFORM demand(event ->> 5 = me, 'an event cannot be written in another''s name');
  PERFORM demand(kind <> 'decision' OR is_in('analyst'), 'only an analyst may decide');
  PERFORM demand(kind NOT LIKE 'policy%' OR is_in('lead'), 'only a lead may adopt a policy');
  RETURN NEW;
END $$;
CREATE TRIGGER check_event BEFORE INSERT ON audit FOR EACH ROW EXECUTE FUNCTION check_event();

-- An import can move an open alert to another payment, so the target of an earlier order on it counts too.
CREATE FUNCTION is_own_target(of_alert TEXT, one JSONB) RETURNS BOOLEAN LANGUAGE sql STABLE
  RETURN EXISTS (SELECT FROM alert WHERE alert_id = of_alert AND customer_id = one ->> 'customer_id'
      AND (one ->> 'action' NOT LIKE '%payment' OR txn_id = one ->> 'txn_id'))
    OR EXISTS (SELECT FROM decision, jsonb_array_elements(parsed(ruling) -> 'actions') issued
      WHERE alert_id = of_alert AND issued - 'id' - 'action' = one - 'action');

-- With an amount of its own, an alert on a large payment would slip under the four-eyes limit.
CREATE FUNCTION check_alert() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(is_in('ingest'), 'only an import may give an alert its amount');
  RETURN NEW;
END $$;
CREATE TRIGGER check_alert BEFORE INSERT ON alert FOR EACH ROW
  WHEN (NEW.amount IS NOT NULL OR NEW.currency IS NOT NULL) EXECUTE FUNCTION check_alert();

CREATE FUNCTION check_decision() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
DECLARE
  said JSONB := parsed(NEW.ruling);
  four_eyes JSONB := (SELECT value FROM setting WHERE name = 'four_eyes')::jsonb;
  first decision := (SELECT d FROM decision d WHERE d.id = (said ->> 'seconds')::BIGINT AND d.alert_id = NEW.alert_id);
  orders JSONB := (SELECT coalesce(jsonb_agg(issued - 'id'), '[]') FROM jsonb_array_elements(said -> 'actions') issued);
  undone JSONB := (SELECT parsed(ruling) -> 'actions' FROM decision WHERE id = (said ->> 'undoes')::BIGINT AND alert_id = NEW.alert_id);
  is_within_limit BOOLEAN := (
    SELECT coalesce(a.amount, t.amount) <= (four_eyes -> 'limits' ->> CASE WHEN a.amount IS NULL
      THEN coalesce(t.currency, a.currency) ELSE coalesce(a.currency, t.currency) END)::BIGINT
    FROM alert a LEFT JOIN txn t ON t.txn_id = a.txn_id AND t.customer_id = a.customer_id WHERE a.alert_id = NEW.alert_id);
BEGIN
  PERFORM demand(NEW.actor = session_user, 'a decision cannot be made in another''s name');
  PERFORM demand((SELECT parsed(body) -> 6 -> 'decision' = said FROM audit WHERE seq = NEW.id AND alert_id = NEW.alert_id),
    'a decision needs its audit event');
  PERFORM demand(NOT said ? 'undoes' OR undone IS NOT NULL, 'only a decision on the same alert can be undone');
  PERFORM demand(NOT EXISTS (SELECT FROM jsonb_array_elements(orders) one WHERE NOT is_own_target(NEW.alert_id, one)),
    'an action must be on the alert''s own customer and payment');
  IF said ? 'awaits_second' THEN
    PERFORM demand(jsonb_typeof(said -> 'awaits_second') = 'array' AND orders = '[]', 'a first approval issues nothing');
  ELSIF said ? 'seconds' THEN
    PERFORM demand(first.actor <> NEW.actor, 'the second approval must come from another account');
    PERFORM demand(parsed(first.ruling) -> 'awaits_second' = orders AND parsed(first.ruling) -> 'verdict' = said -> 'verdict'
      AND parsed(first.ruling) -> 'revision' = said -> 'revision'
      AND first.id = (SELECT max(id) FROM decision WHERE alert_id = NEW.alert_id), 'the second approval must be of what the first asked for');
  ELSE
    PERFORM demand(NOT EXISTS (SELECT FROM jsonb_array_elements(orders || coalesce(undone, '[]')) one
      WHERE four_eyes -> 'actions' ? regexp_replace(replace(one ->> 'action', 'release', 'hold'), '^un', '')),
      'that action takes two people');
    PERFORM demand(four_eyes ->> 'limits' IS NULL OR said ->> 'verdict' IS NULL AND orders = '[]' AND undone IS NULL OR is_within_limit,
      'that amount takes two people');
  END IF;
  RETURN NEW;
END $$;
CREATE TRIGGER check_decision BEFORE INSERT ON decision FOR EACH ROW EXECUTE FUNCTION check_decision();

CREATE FUNCTION check_action() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand((SELECT parsed(ruling) -> 'actions' @> jsonb_build_array(parsed(NEW.body) || jsonb_build_object('id', NEW.id))
    FROM decision WHERE id = NEW.decision AND actor = session_user), 'an action needs your own decision');
  RETURN NEW;
END $$;
CREATE TRIGGER check_action BEFORE INSERT ON action FOR EACH ROW EXECUTE FUNCTION check_action();

CREATE FUNCTION check_closing() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand((SELECT actor = session_user AND NOT parsed(ruling) ? 'awaits_second' AND parsed(ruling) ->> 'verdict' <> 'suspected'
    FROM decision WHERE id = NEW.last_decision AND alert_id = NEW.alert_id), 'only your own decision closes an alert');
  RETURN NEW;
END $$;
CREATE TRIGGER check_closing BEFORE UPDATE OF status ON queue FOR EACH ROW
  WHEN (NEW.status = 'closed' AND OLD.status <> 'closed') EXECUTE FUNCTION check_closing();

CREATE FUNCTION check_setting() RETURNS trigger LANGUAGE plpgsql SET search_path = triagedesk, pg_temp AS $$
BEGIN
  PERFORM demand(NEW.name NOT IN ('policy', 'policy_version', 'proposed_policy', 'four_eyes', 'demo') OR is_in('lead'),
    'only a lead may adopt a policy');
  PERFORM demand(NEW.name <> 'key' OR TG_OP = 'INSERT', 'the card-token key cannot be changed');
  RETURN NEW;
END $$;
CREATE TRIGGER check_setting BEFORE INSERT OR UPDATE ON setting FOR EACH ROW EXECUTE FUNCTION check_setting();

-- An auditor cannot read the card-token key.
ALTER TABLE setting ENABLE ROW LEVEL SECURITY;
CREATE POLICY hide_key ON setting USING (name <> 'key' OR is_in('analyst') OR is_in('ingest'));

DO $$
DECLARE part TEXT;
BEGIN
  FOREACH part IN ARRAY ARRAY['analyst', 'lead', 'ingest', 'auditor'] LOOP
    IF to_regrole('{desk}_' || part) IS NULL THEN EXECUTE 'CREATE ROLE {desk}_' || part; END IF;
  END LOOP;
END $$;
GRANT {desk}_analyst, {desk}_ingest TO {desk}_lead;
GRANT {desk}_lead TO SESSION_USER;

GRANT USAGE ON SCHEMA triagedesk TO {desk}_analyst, {desk}_ingest, {desk}_auditor;
GRANT SELECT ON ALL TABLES IN SCHEMA triagedesk TO {desk}_analyst, {desk}_ingest, {desk}_auditor;
REVOKE EXECUTE ON FUNCTION begin_write FROM PUBLIC;
GRANT EXECUTE ON FUNCTION begin_write TO {desk}_analyst, {desk}_ingest;
GRANT INSERT ON audit, revision, alert, setting TO {desk}_analyst, {desk}_ingest;
GRANT UPDATE (value) ON setting TO {desk}_analyst, {desk}_ingest;
GRANT UPDATE (state, outstanding, remark, attempts, confirmed_at, due_at) ON action TO {desk}_analyst, {desk}_ingest;
GRANT INSERT, UPDATE ON queue, model_notes TO {desk}_analyst, {desk}_ingest;
GRANT INSERT, UPDATE, DELETE ON timeline, alert_entity, work TO {desk}_analyst, {desk}_ingest;
GRANT INSERT ON decision, action TO {desk}_analyst;
GRANT INSERT, DELETE ON action_use, draft TO {desk}_analyst;
GRANT INSERT, UPDATE, DELETE ON txn, alert, customer, device, outcome, txn_alias, waiting TO {desk}_ingest;
GRANT INSERT ON policy TO {desk}_lead;
