-- Run by every `db init` after the migrations, since a dump restored without its roles, or under another name, has lost these.

CREATE OR REPLACE FUNCTION is_in(part TEXT) RETURNS BOOLEAN LANGUAGE sql STABLE
  RETURN pg_has_role(session_user, ('{desk}_' || part)::name, 'member');

GRANT USAGE ON SCHEMA triagedesk TO {desk}_analyst, {desk}_ingest, {desk}_auditor;
GRANT SELECT ON ALL TABLES IN SCHEMA triagedesk TO {desk}_analyst, {desk}_ingest, {desk}_auditor;
REVOKE EXECUTE ON FUNCTION begin_write, keep_tally FROM PUBLIC;
GRANT EXECUTE ON FUNCTION begin_write TO {desk}_analyst, {desk}_ingest;
GRANT INSERT ON audit, revision, alert, setting, instance TO {desk}_analyst, {desk}_ingest;
GRANT UPDATE (value) ON setting TO {desk}_analyst, {desk}_ingest;
GRANT UPDATE (state, outstanding, remark, attempts, confirmed_at, due_at) ON action TO {desk}_analyst, {desk}_ingest;
GRANT INSERT, UPDATE ON queue, model_notes TO {desk}_analyst, {desk}_ingest;
GRANT INSERT, UPDATE, DELETE ON timeline, timeline_log, screening_batch, alert_entity, work TO {desk}_analyst, {desk}_ingest;
GRANT INSERT ON decision, action TO {desk}_analyst;
GRANT UPDATE (done_by) ON action TO {desk}_analyst;
GRANT INSERT, DELETE ON action_use, draft TO {desk}_analyst;
GRANT INSERT, UPDATE, DELETE ON txn, alert, customer, device, outcome, txn_alias, waiting, notice, daily_amounts, attribute TO {desk}_ingest;
GRANT INSERT, DELETE ON customer_entity TO {desk}_ingest;
GRANT INSERT, UPDATE ON import, replaced_row TO {desk}_ingest;
GRANT INSERT ON policy TO {desk}_lead;
GRANT UPDATE (body, texts) ON audit TO {desk}_lead;
GRANT UPDATE (ruling) ON decision TO {desk}_lead;
GRANT UPDATE (body), DELETE ON revision TO {desk}_lead;
GRANT DELETE ON queue, model_notes, replaced_row, setting, review TO {desk}_lead;
GRANT INSERT, DELETE ON legal_hold TO {desk}_lead;
GRANT INSERT (decision, sample, position), UPDATE (reviewer, agrees) ON review TO {desk}_analyst;
GRANT INSERT, UPDATE, DELETE ON investigation, investigation_event TO {desk}_analyst;
GRANT INSERT, UPDATE, DELETE ON list_entry, list_proposal TO {desk}_analyst, {desk}_ingest;
