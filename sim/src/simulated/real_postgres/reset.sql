-- Takes away all that a schema or a run has made.
DO $$
DECLARE
  made name;
BEGIN
  FOR made IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)' LOOP
    EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', made);
  END LOOP;
  FOR made IN SELECT rolname FROM pg_roles WHERE rolname !~ '^(pg_|postgres$|idemlab$)' LOOP
    EXECUTE format('DROP OWNED BY %1$I; DROP ROLE %1$I', made);
  END LOOP;
END $$;
ALTER DATABASE idemlab RESET ALL;
ALTER ROLE idemlab RESET ALL;
CREATE SCHEMA public;
GRANT USAGE ON SCHEMA public TO PUBLIC;
SELECT setseed(0);
