DELETE FROM "name" WHERE identity = $1 AND token = $2 AND expires_at > clock_timestamp()
