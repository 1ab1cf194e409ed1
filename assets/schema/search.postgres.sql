-- Run by every `db init`, since pg_trgm can be installed later. Without it, find and filters scan.
DO $$
DECLARE operators TEXT;
BEGIN
  BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_trgm;
  EXCEPTION WHEN insufficient_privilege OR undefined_file OR feature_not_supported THEN
    RETURN;
  END;
  SELECT extnamespace::regnamespace || '.gin_trgm_ops' INTO operators FROM pg_extension WHERE extname = 'pg_trgm';
  -- Every search scans the pending list, so it is kept short.
  EXECUTE 'CREATE INDEX IF NOT EXISTS queue_trigrams ON queue USING gin (search ' || operators || ') WITH (gin_pending_list_limit = 512)';
  EXECUTE 'CREATE INDEX IF NOT EXISTS customer_trigrams ON customer USING gin (search ' || operators || ') WITH (gin_pending_list_limit = 512)';
END $$;
