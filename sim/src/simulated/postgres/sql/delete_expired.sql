DELETE FROM "name" WHERE identity = ANY (ARRAY (
  SELECT identity FROM "name" WHERE identity > $1 AND expires_at <= clock_timestamp()
  ORDER BY identity LIMIT $2 FOR UPDATE SKIP LOCKED
)) RETURNING identity
