//! Bodies that come in pieces, spread over time.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use idemkeys::BoxError;
use tokio::sync::mpsc;

const PIECES: u32 = 4;

/// The body of a request or of the handler's response.
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

/// A body whose length is known.
pub(super) fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

/// The pieces of `body`, each with its time. The first is at once, and the last after `over`.
/// Where it can, a piece ends inside a character, which a server must not try to decode.
pub(super) fn spread(mut body: Bytes, over: Duration) -> Vec<(Duration, Bytes)> {
    let mut pieces = Vec::new();
    for piece in 0..PIECES - 1 {
        let even = body.len() / (PIECES - piece) as usize;
        let inside_a_character = (even..2 * even).find(|&at| body[at] & 0xC0 == 0x80);
        let bytes = body.split_to(inside_a_character.unwrap_or(even));
        pieces.push((over * piece / (PIECES - 1), bytes));
    }
    pieces.push((over, body));
    pieces.retain(|(_, bytes)| !bytes.is_empty());
    pieces
}

/// A body of unknown length, and the way to feed it. It fails if that is dropped before it has
/// had `length` bytes.
pub(super) fn channel(length: usize) -> (mpsc::UnboundedSender<Bytes>, Body) {
    let (sender, receiver) = mpsc::unbounded_channel::<Bytes>();
    let frames = futures_util::stream::try_unfold((receiver, length), async |(mut from, left)| {
        if left == 0 {
            return Ok::<_, BoxError>(None);
        }
        let piece = from.recv().await.ok_or("the body broke off")?;
        let left = left - piece.len();
        Ok(Some((Frame::data(piece), (from, left))))
    });
    (sender, StreamBody::new(frames).boxed_unsync())
}
