CREATE FUNCTION tally_kind(status TEXT, recommendation TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE
  RETURN CASE WHEN status = 'closed' THEN status WHEN status IS NOT NULL THEN coalesce(recommendation, 'unscored') END;

CREATE FUNCTION keep_tally() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = triagedesk, pg_temp AS $$
BEGIN
  UPDATE queue_tally SET alerts = alerts - 1 WHERE kind = tally_kind(OLD.status, OLD.recommendation);
  UPDATE queue_tally SET alerts = alerts + 1 WHERE kind = tally_kind(NEW.status, NEW.recommendation);
  RETURN NULL;
END $$;
CREATE TRIGGER tally_insert AFTER INSERT ON queue FOR EACH ROW EXECUTE FUNCTION keep_tally();
CREATE TRIGGER tally_update AFTER UPDATE OF status, recommendation ON queue FOR EACH ROW
  WHEN (NEW.status <> OLD.status OR NEW.recommendation IS DISTINCT FROM OLD.recommendation) EXECUTE FUNCTION keep_tally();
REVOKE EXECUTE ON FUNCTION keep_tally FROM PUBLIC;
GRANT SELECT ON queue_tally TO {desk}_analyst, {desk}_ingest, {desk}_auditor;
