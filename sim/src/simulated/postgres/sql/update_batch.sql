WITH held AS MATERIALIZED (
  SELECT c.* FROM unnest((SELECT $1), (SELECT $2), (SELECT $3), (SELECT $4), (SELECT $5),
    (SELECT $6)) AS c (identity, token, action, status, headers, body),
  LATERAL (
    SELECT FROM "name" AS r WHERE identity = c.identity AND token = c.token
    AND expires_at > clock_timestamp() FOR UPDATE SKIP LOCKED
  ) AS r
), completed AS (
  UPDATE "name" AS r SET token = NULL, lease_expires_at = NULL,
  status = c.status, headers = c.headers::jsonb, body = c.body
  FROM held AS c WHERE c.action = 'complete' AND r.identity = c.identity RETURNING r.identity
), released AS (
  DELETE FROM "name" AS r
  USING held AS c WHERE c.action = 'release' AND r.identity = c.identity RETURNING r.identity
), renewed AS (
  UPDATE "name" AS r SET lease_expires_at = clock_timestamp() + $7 * interval '1 millisecond', expires_at = clock_timestamp() + $8 * interval '1 millisecond'
  FROM held AS c WHERE c.action = 'renew' AND r.identity = c.identity RETURNING r.identity
)
TABLE completed UNION ALL TABLE released UNION ALL TABLE renewed
