//! The payloads of notifications that nobody sent.

/// A well-formed identity that no key has.
pub fn foreign(number: u32) -> String {
    format!("{:f>56}{number:08x}", "")
}

/// Payloads that are no identity. Each is one that Postgres could really deliver.
pub fn garbage() -> [String; 7] {
    let near_misses = ["0".repeat(63), "g".repeat(64), "é".repeat(32), "0".repeat(7_000)];
    let [short, not_hex, not_ascii, long] = near_misses;
    [
        String::new(),
        r#"{"key":"#.to_owned(),
        "'; --\r\n".to_owned(),
        short,
        not_hex,
        not_ascii,
        long,
    ]
}
