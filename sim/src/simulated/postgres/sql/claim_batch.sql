WITH calls AS MATERIALIZED (
  SELECT c.*, r.*, CASE WHEN r.is_free THEN EXISTS (
    SELECT FROM "name" AS r WHERE identity = c.identity FOR UPDATE SKIP LOCKED
  ) ELSE r.held_for IS NULL END AS may_write
  FROM unnest((SELECT $1), (SELECT $2), (SELECT $3)) AS c (identity, fingerprint, token)
  LEFT JOIN LATERAL (
    SELECT r.expires_at <= clock_timestamp() OR (r.token IS NOT NULL AND r.fingerprint = c.fingerprint
    AND (r.token = c.token OR r.lease_expires_at <= clock_timestamp())) AS is_free, fingerprint AS held_for, status, headers, body
    FROM "name" AS r WHERE identity = c.identity LIMIT 1
  ) AS r ON true
), won AS (
  INSERT INTO "name" AS r (identity, fingerprint, token, lease_expires_at, expires_at)
  SELECT identity, fingerprint, token, clock_timestamp() + $4 * interval '1 millisecond', clock_timestamp() + $5 * interval '1 millisecond' FROM calls
  WHERE may_write AND (SELECT set_config('lock_timeout', '10ms', true)) IS NOT NULL
  ORDER BY identity
  ON CONFLICT (identity) DO UPDATE SET fingerprint = excluded.fingerprint,
  token = excluded.token, lease_expires_at = clock_timestamp() + $4 * interval '1 millisecond', expires_at = clock_timestamp() + $5 * interval '1 millisecond',
  status = NULL, headers = NULL, body = NULL WHERE r.expires_at <= clock_timestamp() OR (r.token IS NOT NULL AND r.fingerprint = excluded.fingerprint
    AND (r.token = excluded.token OR r.lease_expires_at <= clock_timestamp())) RETURNING identity
)
SELECT false AS claimed, held_for AS fingerprint, status, headers::text, body, identity
FROM calls WHERE NOT is_free AND coalesce(octet_length(body), 0) <= 16384
UNION ALL SELECT true, NULL, NULL, NULL, NULL, identity FROM won
