WITH obstacle AS (
  SELECT fingerprint, status, headers, body FROM "name" AS r
  WHERE identity = $1 AND NOT (
    r.expires_at <= clock_timestamp()
    OR (r.token IS NOT NULL AND r.fingerprint = $2
        AND (r.token = $3 OR r.lease_expires_at <= clock_timestamp()))
  )
), won AS (
  INSERT INTO "name" AS r (identity, fingerprint, token, lease_expires_at, expires_at)
  SELECT $1, $2, $3,
    clock_timestamp() + $4 * interval '1 millisecond',
    clock_timestamp() + $5 * interval '1 millisecond'
  WHERE NOT EXISTS (SELECT FROM obstacle)
  ON CONFLICT (identity) DO UPDATE SET
    fingerprint = $2, token = $3,
    lease_expires_at = clock_timestamp() + $4 * interval '1 millisecond',
    expires_at = clock_timestamp() + $5 * interval '1 millisecond',
    status = NULL, headers = NULL, body = NULL
  WHERE r.expires_at <= clock_timestamp()
    OR (r.token IS NOT NULL AND r.fingerprint = $2
        AND (r.token = $3 OR r.lease_expires_at <= clock_timestamp()))
  RETURNING 1
)
SELECT false AS claimed, fingerprint, status, headers::text, body FROM obstacle
UNION ALL SELECT true, NULL, NULL, NULL, NULL FROM won
