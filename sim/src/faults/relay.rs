//! Moves bytes between two streams and a [`Session`], which decides what becomes of them.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Link;
use super::session::{Ending, Session};

const READ_SIZE: usize = 4 << 10;

pub async fn run(
    mut session: Session,
    server: impl Link,
    mut database: Option<impl AsyncRead + AsyncWrite + Unpin>,
) {
    if database.is_none() {
        session.database_is_gone();
    }
    // The server's link is in one of these until it is closed in full.
    let (mut server, mut half_closed) = (Some(server), None);
    let (mut from_server, mut from_database) = (BytesMut::new(), BytesMut::new());
    let (mut is_server_shut, mut is_database_shut) = (false, false);
    let mut timer = pin!(None::<tokio::time::Sleep>);
    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    session.wake_on_faults(waker);

    poll_fn(|context| {
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            session.advance();
            if let Some(link) = &mut server {
                let is_open = write(link, &mut session.to_server, context)
                    && (!session.accepts_requests()
                        || read(link, &mut from_server, context, &mut has_moved));
                session.take_requests(&mut from_server);
                let ending = session.ending.filter(|_| session.to_server.is_empty());
                match ending.or((!is_open).then_some(Ending::Close)) {
                    Some(Ending::HalfClose) => half_closed = server.take(),
                    Some(Ending::Reset) => server.take().into_iter().for_each(Link::reset),
                    Some(Ending::Close) => server = None,
                    None => {}
                }
                if server.is_none() {
                    session.server_is_gone();
                    has_moved = true;
                }
            }
            if let Some(link) = &mut half_closed {
                is_server_shut =
                    is_server_shut || Pin::new(&mut *link).poll_shutdown(context).is_ready();
                let is_open = read(link, &mut from_server, context, &mut has_moved);
                if session.notice_late_use(&mut from_server) || !is_open {
                    half_closed = None;
                }
            }
            session.advance();
            if let Some(stream) = &mut database {
                // What a failed write could not send, the read that follows it will account for.
                write(stream, &mut session.to_database, context);
                if server.is_none() && session.has_nothing_to_send() && !is_database_shut {
                    is_database_shut = Pin::new(&mut *stream).poll_shutdown(context).is_ready();
                }
                let is_open = !session.accepts_replies()
                    || read(stream, &mut from_database, context, &mut has_moved);
                session.take_replies(&mut from_database);
                if !is_open || !session.needs_database() {
                    database = None;
                    session.database_is_gone();
                    has_moved = true;
                }
            }
            if let Some(due) = session.next_due() {
                if timer.as_ref().as_pin_ref().is_none_or(|timer| timer.deadline() != due) {
                    timer.set(Some(tokio::time::sleep_until(due)));
                }
                has_moved |=
                    timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready());
            }
        }
        let is_over = server.is_none() && half_closed.is_none() && database.is_none();
        if is_over { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Reads once. Says whether the stream is still open.
fn read(
    from: &mut (impl AsyncRead + Unpin),
    into: &mut BytesMut,
    context: &mut Context<'_>,
    has_moved: &mut bool,
) -> bool {
    if into.capacity() - into.len() < READ_SIZE / 8 {
        into.reserve(READ_SIZE);
    }
    match pin!(from.read_buf(into)).poll(context) {
        Poll::Ready(Ok(0) | Err(_)) => return false,
        Poll::Ready(Ok(_)) => *has_moved = true,
        Poll::Pending => {}
    }
    true
}

/// Writes all that the stream will take. Says whether it is still open.
fn write(
    to: &mut (impl AsyncWrite + Unpin),
    from: &mut BytesMut,
    context: &mut Context<'_>,
) -> bool {
    while !from.is_empty() {
        match pin!(to.write_buf(from)).poll(context) {
            Poll::Ready(Ok(0) | Err(_)) => {
                from.clear();
                return false;
            }
            Poll::Ready(Ok(_)) => {}
            Poll::Pending => break,
        }
    }
    true
}
