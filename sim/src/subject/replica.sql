-- Each function says whether it got its locks. Neither waits for one, since in the simulation
-- nothing else runs meanwhile.

CREATE FUNCTION pg_temp.keep_copy() RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
  original regclass;
BEGIN
  FOR original IN
    SELECT oid FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't'
      AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema') ORDER BY oid
  LOOP
    EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE NOWAIT', original);
    EXECUTE format('CREATE TEMP TABLE copy_%s AS TABLE ONLY %s', original::oid, original);
  END LOOP;
  RETURN true;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;

-- As on a replica, no trigger fires and no foreign key is checked.
CREATE FUNCTION pg_temp.go_back_to_copy() RETURNS bool LANGUAGE plpgsql
SET session_replication_role = replica AS $$
DECLARE
  original regclass;
  columns text;
BEGIN
  FOR original IN SELECT oid FROM pg_class WHERE to_regclass('pg_temp.copy_' || oid) IS NOT NULL ORDER BY oid LOOP
    SELECT string_agg(quote_ident(attname), ', ') INTO columns FROM pg_attribute
      WHERE attrelid = original AND attnum > 0 AND NOT attisdropped AND attgenerated = '';
    EXECUTE format('LOCK ONLY %s IN EXCLUSIVE MODE NOWAIT', original);
    EXECUTE format('DELETE FROM ONLY %s', original);
    EXECUTE format('INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM pg_temp.copy_%3$s',
      original, columns, original::oid);
  END LOOP;
  RETURN true;
EXCEPTION WHEN lock_not_available THEN
  RETURN false;
END $$;
