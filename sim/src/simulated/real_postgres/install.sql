-- Puts simulated functions in the place of those that read the real clock, or real randomness.
-- They go into pg_catalog, so that no search_path leads past them.

ALTER FUNCTION pg_catalog.clock_timestamp() RENAME TO real_clock_timestamp;
ALTER FUNCTION pg_catalog.statement_timestamp() RENAME TO real_statement_timestamp;
ALTER FUNCTION pg_catalog.transaction_timestamp() RENAME TO real_transaction_timestamp;
ALTER FUNCTION pg_catalog.now() RENAME TO real_now;
ALTER FUNCTION pg_catalog.pg_backend_pid() RENAME TO real_pg_backend_pid;
ALTER FUNCTION pg_catalog.gen_random_uuid() RENAME TO real_gen_random_uuid;
ALTER FUNCTION pg_catalog.pg_sleep(float8) RENAME TO real_pg_sleep;
ALTER FUNCTION pg_catalog.pg_sleep_for(interval) RENAME TO real_pg_sleep_for;
ALTER FUNCTION pg_catalog.pg_sleep_until(timestamptz) RENAME TO real_pg_sleep_until;

-- The file has three times of 27 characters each, and then a backend's id.
GRANT EXECUTE ON FUNCTION pg_read_file(text, bigint, bigint) TO PUBLIC;
CREATE FUNCTION pg_catalog.clock_timestamp() RETURNS timestamptz LANGUAGE sql VOLATILE
  AS $$ SELECT pg_read_file('idemlab_clock', 0, 27)::timestamptz $$;
CREATE FUNCTION pg_catalog.statement_timestamp() RETURNS timestamptz LANGUAGE sql STABLE
  AS $$ SELECT pg_read_file('idemlab_clock', 27, 27)::timestamptz $$;
CREATE FUNCTION pg_catalog.now() RETURNS timestamptz LANGUAGE sql STABLE
  AS $$ SELECT pg_read_file('idemlab_clock', 54, 27)::timestamptz $$;
CREATE FUNCTION pg_catalog.pg_backend_pid() RETURNS int LANGUAGE sql STABLE
  AS $$ SELECT pg_read_file('idemlab_clock', 81, 10)::int $$;
CREATE FUNCTION pg_catalog.transaction_timestamp() RETURNS timestamptz LANGUAGE sql STABLE
  AS $$ SELECT now() $$;

-- Keywords cannot be replaced, so rewrite.rs turns them into calls of these.
CREATE FUNCTION pg_catalog."current_timestamp"(digits int DEFAULT 6) RETURNS timestamptz LANGUAGE sql STABLE
  AS $$ SELECT pg_catalog."timestamptz"(now(), digits) $$;
CREATE FUNCTION pg_catalog."localtimestamp"(digits int DEFAULT 6) RETURNS timestamp LANGUAGE sql STABLE
  AS $$ SELECT pg_catalog."current_timestamp"(digits)::timestamp $$;
CREATE FUNCTION pg_catalog."current_time"(digits int DEFAULT 6) RETURNS timetz LANGUAGE sql STABLE
  AS $$ SELECT pg_catalog."current_timestamp"(digits)::timetz $$;
CREATE FUNCTION pg_catalog."localtime"(digits int DEFAULT 6) RETURNS time LANGUAGE sql STABLE
  AS $$ SELECT pg_catalog."current_timestamp"(digits)::time $$;
CREATE FUNCTION pg_catalog."current_date"() RETURNS date LANGUAGE sql STABLE
  AS $$ SELECT now()::date $$;

-- Each session's random() is seeded.
CREATE FUNCTION pg_catalog.gen_random_uuid() RETURNS uuid LANGUAGE sql VOLATILE AS $$
  SELECT overlay(overlay(md5(random()::text || random()::text) PLACING '4' FROM 13) PLACING '8' FROM 17)::uuid
$$;

-- The notice tells the harness for how many microseconds to stop the backend.
CREATE FUNCTION pg_catalog.pg_sleep_until(awake timestamptz) RETURNS void LANGUAGE plpgsql STRICT AS $$
BEGIN
  IF clock_timestamp() < awake THEN
    RAISE INFO USING ERRCODE = 'IK001', MESSAGE = ceil(extract(epoch FROM awake - clock_timestamp()) * 1e6)::bigint;
  END IF;
  WHILE clock_timestamp() < awake LOOP
    PERFORM real_pg_sleep(0.001);
  END LOOP;
END $$;
CREATE FUNCTION pg_catalog.pg_sleep_for(length interval) RETURNS void LANGUAGE sql STRICT
  AS $$ SELECT pg_sleep_until(clock_timestamp() + length) $$;
CREATE FUNCTION pg_catalog.pg_sleep(seconds float8) RETURNS void LANGUAGE sql STRICT
  AS $$ SELECT pg_sleep_for(make_interval(secs => seconds)) $$;

CREATE FUNCTION pg_catalog.idemlab_blockers(process int) RETURNS int[] LANGUAGE sql
  AS $$ SELECT pg_blocking_pids(process) || pg_safe_snapshot_blocking_pids(process) $$;

-- A backend is safe to stop only once it is asleep: until then it may hold one of the server's own
-- latches. The blockers are read first, so that the sleep is not one which has just ended.
CREATE FUNCTION pg_catalog.idemlab_activity(process int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  is_blocked bool := cardinality(idemlab_blockers(process)) > 0;
BEGIN
  RETURN (
    SELECT CASE
      WHEN is_blocked AND (wait_event_type = 'Lock' OR wait_event = 'SafeSnapshot') THEN 'blocked'
      WHEN wait_event = 'PgSleep' THEN 'sleeping'
    END FROM pg_stat_get_activity(process));
END $$;
