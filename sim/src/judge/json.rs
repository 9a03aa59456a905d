//! Compares JSON bodies by value, for subjects with `bodies = "json"`.

use serde_json::{Number, Value};

/// Two spellings of one double can be read this far apart.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

/// How numbers are compared.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Numbers {
    /// Whole numbers of up to 64 bits keep every digit.
    Exact,
    /// They may have been rounded to doubles, as JavaScript does in parsing.
    AsDoubles,
}

/// Whether both are JSON, and have the same value.
pub(super) fn is_equal(a: &[u8], b: &[u8], numbers: Numbers) -> bool {
    let parse = |bytes| serde_json::from_slice::<Value>(bytes).ok();
    parse(a).zip(parse(b)).is_some_and(|(a, b)| are_equal(&a, &b, numbers))
}

fn are_equal(a: &Value, b: &Value, numbers: Numbers) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => is_same_number(a, b, numbers),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_equal(a, b, numbers))
        }
        (Value::Object(a), Value::Object(b)) => {
            let has = |(name, a)| b.get::<String>(name).is_some_and(|b| are_equal(a, b, numbers));
            a.len() == b.len() && a.iter().all(has)
        }
        _ => a == b,
    }
}

fn is_same_number(a: &Number, b: &Number, numbers: Numbers) -> bool {
    let [x, y] = [a, b].map(|number| number.as_f64().unwrap_or(f64::NAN));
    let is_near = (x - y).abs() <= x.abs() * ROUNDING;
    match (a.as_i128(), b.as_i128()) {
        (None, None) => is_near,
        _ if numbers == Numbers::AsDoubles => is_near,
        (a, b) => is_near && a.unwrap_or(x as i128) == b.unwrap_or(y as i128),
    }
}
