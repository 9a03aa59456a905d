UPDATE "name" SET
  token = NULL, lease_expires_at = NULL, status = $3, headers = $4::text::jsonb, body = $5
WHERE identity = $1 AND token = $2 AND expires_at > clock_timestamp()
