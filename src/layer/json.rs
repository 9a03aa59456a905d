//! Comparing JSON bodies by value.
//!
//! A body is rewritten so that equal values have equal bytes. The usual tools for that, RFC 8785 and
//! `serde_json::Value`, read numbers as `f64`, which would take two different amounts for one.

use http::header::CONTENT_TYPE;
use http::request::Parts;

/// Keeps the recursion well inside any stack.
const DEEPEST: usize = 128;

/// A hook for [`fingerprint_body`](super::IdempotencyLayer::fingerprint_body) that compares JSON by
/// value.
///
/// White space, the order of an object's members, escapes in strings and the spelling of a number
/// (`100`, `100.0`, `1e2`) make no difference. Numbers are compared exactly, at any size, and `-0`
/// is not `0`. Members that share a name are all kept, in their order, since parsers disagree on
/// which of them counts.
///
/// A body is compared byte for byte if its `Content-Type` is something other than JSON, if it is
/// not valid JSON, or if it is nested more than 128 deep.
pub fn json_by_value(request: &Parts, body: &[u8]) -> Option<Vec<u8>> {
    let content_type = request.headers.get(CONTENT_TYPE);
    if content_type.is_some_and(|value| !value.to_str().is_ok_and(is_json)) {
        return None;
    }
    let (mut input, mut output) = (Input(body), Vec::with_capacity(body.len()));
    input.value(DEEPEST, &mut output)?;
    input.peek().is_none().then_some(output)
}

fn is_json(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    essence == "application/json" || essence.ends_with("+json")
}

/// What is left to read. Each method gives `None` where the text is not JSON.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn value(&mut self, depth_left: usize, output: &mut Vec<u8>) -> Option<()> {
        match self.peek()? {
            b'{' => self.object(depth_left.checked_sub(1)?, output),
            b'[' => self.array(depth_left.checked_sub(1)?, output),
            b'"' => self.string(output),
            b'-' | b'0'..=b'9' => self.number(output),
            _ => {
                let word = self.take_while(u8::is_ascii_lowercase);
                matches!(word, b"true" | b"false" | b"null").then(|| output.extend(word))
            }
        }
    }

    fn object(&mut self, depth_left: usize, output: &mut Vec<u8>) -> Option<()> {
        let mut members = Vec::new();
        self.list(*b"{}", |input| {
            let mut member = Vec::new();
            input.string(&mut member)?;
            let name_length = member.len();
            input.punctuation(b':').then(|| member.push(b':'))?;
            input.value(depth_left, &mut member)?;
            members.push((member, name_length));
            Some(())
        })?;
        // The sort is stable, which keeps members of one name in order.
        members.sort_by(|(a, a_name), (b, b_name)| a[..*a_name].cmp(&b[..*b_name]));
        let members: Vec<_> = members.into_iter().map(|(member, _)| member).collect();
        output.push(b'{');
        output.extend(members.join(&b','));
        output.push(b'}');
        Some(())
    }

    fn array(&mut self, depth_left: usize, output: &mut Vec<u8>) -> Option<()> {
        output.push(b'[');
        let start = output.len();
        self.list(*b"[]", |input| {
            if output.len() > start {
                output.push(b',');
            }
            input.value(depth_left, output)
        })?;
        output.push(b']');
        Some(())
    }

    /// Reads items with commas between them, inside brackets.
    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.punctuation(open).then_some(())?;
        if self.punctuation(close) {
            return Some(());
        }
        loop {
            item(self)?;
            if !self.punctuation(b',') {
                return self.punctuation(close).then_some(());
            }
        }
    }

    fn string(&mut self, output: &mut Vec<u8>) -> Option<()> {
        let mut strings = serde_json::Deserializer::from_slice(self.0).into_iter::<String>();
        let text = strings.next()?.ok()?;
        self.0 = &self.0[strings.byte_offset()..];
        serde_json::to_writer(output, &text).ok()
    }

    /// Writes the significant digits and a power of ten, as in `125e-1` for `12.50`.
    fn number(&mut self, output: &mut Vec<u8>) -> Option<()> {
        if self.take(b'-') {
            output.push(b'-');
        }
        let whole = self.digits().filter(|digits| !matches!(digits, [b'0', _, ..]))?;
        let fraction = if self.take(b'.') { self.digits()? } else { &[] };
        let mut exponent = 0;
        if self.take(b'e') || self.take(b'E') {
            let text = self.take_while(|byte| b"+-0123456789".contains(byte));
            // An exponent that is too large for this leaves the whole body to be compared as it is.
            exponent = i128::from(str::from_utf8(text).ok()?.parse::<i64>().ok()?);
        }
        let digits = [whole, fraction].concat();
        let is_significant = |digit: &u8| *digit != b'0';
        match (digits.iter().position(is_significant), digits.iter().rposition(is_significant)) {
            (Some(first), Some(last)) => {
                let power = exponent + whole.len() as i128 - (last as i128 + 1);
                output.extend(&digits[first..=last]);
                output.extend(format!("e{power}").bytes());
            }
            _ => output.push(b'0'),
        }
        Some(())
    }

    fn digits(&mut self) -> Option<&'a [u8]> {
        Some(self.take_while(u8::is_ascii_digit)).filter(|digits| !digits.is_empty())
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.take_while(|byte| b" \t\n\r".contains(byte));
        self.0.first().copied()
    }

    fn punctuation(&mut self, mark: u8) -> bool {
        self.peek() == Some(mark) && self.take(mark)
    }

    fn take(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        self.0 = rest;
        taken
    }
}
