SELECT pg_advisory_xact_lock(7594306392281151859);
CREATE TABLE IF NOT EXISTS "name" (
  identity bytea PRIMARY KEY, fingerprint bytea NOT NULL, token text,
  lease_expires_at timestamptz, expires_at timestamptz NOT NULL,
  status smallint, headers jsonb, body bytea
)
