//! The harness's own SQL for the tables of the subject contract, which is the same in both worlds.
//!
//! The names are the harness's too: lower-case letters, digits and `_`, which need no quoting.

/// The table of work that goes with a table of records.
pub fn work_table(records: &str) -> String {
    format!("{records}_work")
}

/// Creates the table of records in the shared layout.
pub fn create_records(table: &str) -> String {
    format!(
        "CREATE TABLE IF NOT EXISTS {table} (
            identity bytea PRIMARY KEY, fingerprint bytea NOT NULL, token text,
            lease_expires_at timestamptz, expires_at timestamptz NOT NULL,
            status smallint, headers jsonb, body bytea);"
    )
}

/// Creates the table of work. It has no key, which would hide a second commit.
pub fn create_work(table: &str) -> String {
    format!("CREATE TABLE {table} (request bigint NOT NULL);")
}

/// Gives the request of each row of work.
pub fn read_work(table: &str) -> String {
    format!("SELECT request FROM {table} ORDER BY request")
}

/// Begins a transaction that locks every table, as a subject may have a layout of its own. The
/// table of work is the application's, and not the store's.
pub fn lock_all_but(work_table: &str) -> String {
    format!(
        "BEGIN; DO $$ DECLARE name regclass; BEGIN
            FOR name IN SELECT relid::regclass FROM pg_stat_user_tables
                WHERE schemaname NOT LIKE 'pg\\_temp%' AND relname <> '{work_table}' ORDER BY relid
            LOOP EXECUTE format('LOCK TABLE %s', name); END LOOP;
        END $$"
    )
}

/// Begins a transaction that locks the row of `identity`, or inserts one. It must be rolled back.
pub fn lock_row(table: &str, identity: [u8; 32]) -> String {
    let identity = hex::encode(identity);
    format!(
        "BEGIN; INSERT INTO {table} (identity, fingerprint, expires_at)
            VALUES ('\\x{identity}', '', '-infinity')
            ON CONFLICT (identity) DO UPDATE SET token = NULL WHERE false"
    )
}

/// Puts the stored headers of `identity` inside an object, where a list of pairs belongs, or takes
/// them out again. A completed row is locked only to be replaced, so neither waits for one.
pub fn set_corrupt(table: &str, identity: [u8; 32], is_corrupt: bool) -> String {
    let identity = hex::encode(identity);
    let (was, headers) = match is_corrupt {
        true => ("array", "jsonb_build_object('corrupt', headers)"),
        false => ("object", "headers -> 'corrupt'"),
    };
    format!(
        "UPDATE {table} SET headers = {headers} WHERE identity = (
            SELECT identity FROM {table} WHERE identity = '\\x{identity}'
            AND jsonb_typeof(headers) = '{was}' FOR UPDATE SKIP LOCKED)"
    )
}
