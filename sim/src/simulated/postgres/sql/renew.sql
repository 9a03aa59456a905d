UPDATE "name" SET
  lease_expires_at = clock_timestamp() + $3 * interval '1 millisecond',
  expires_at = clock_timestamp() + $4 * interval '1 millisecond'
WHERE identity = $1 AND token = $2 AND expires_at > clock_timestamp()
