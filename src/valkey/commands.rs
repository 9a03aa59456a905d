//! Sending commands on our connection or the caller's, and what a failure means for the call.

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, Pipeline, RedisError, RedisResult, Value};

use super::Address;
use crate::link::Shared;
use crate::{BoxError, BoxFuture, StoreError, sent};

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    One(&'a Cmd),
    Many(&'a Pipeline),
}

impl Request<'_> {
    async fn send(self, mut connection: impl ConnectionLike) -> RedisResult<Value> {
        match self {
            Self::One(command) => command.query_async(&mut connection).await,
            Self::Many(pipeline) => pipeline.query_async(&mut connection).await,
        }
    }
}

pub(super) enum Failure {
    NotSent(BoxError),
    Sent(RedisError),
}

/// Somewhere to send commands.
pub(super) trait Commands: Send + Sync + 'static {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Value, Failure>>;

    /// Has the next command dial again, if the connection is ours to replace.
    fn redial(&self) {}
}

/// A connection of the caller's. Whether it reconnects is up to its type.
pub(super) struct Given<C>(pub C);

impl<C: ConnectionLike + Clone + Send + Sync + 'static> Commands for Given<C> {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Value, Failure>> {
        Box::pin(async move { request.send(self.0.clone()).await.map_err(Failure::Sent) })
    }
}

/// One multiplexed connection, made again whenever it fails or a call on it is given up.
pub(super) struct Own {
    address: Address,
    connection: Shared<MultiplexedConnection>,
}

impl Own {
    pub fn new(address: Address) -> Self {
        Self { address, connection: Shared::default() }
    }
}

impl Commands for Own {
    fn send<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Value, Failure>> {
        Box::pin(async move {
            sent::not_yet();
            let connect = || {
                let address = self.address.clone();
                async move { address.connect().await }
            };
            let call = self.connection.call(connect).await.map_err(Failure::NotSent)?;
            sent::now();
            let reply = request.send(call.client().clone()).await;
            // After a failover, the same address leads to the new primary.
            let reusable =
                |error: &RedisError| refusal(error).is_some_and(|code| code != "READONLY");
            call.answered(reply.as_ref().err().is_none_or(reusable));
            reply.map_err(Failure::Sent)
        })
    }

    fn redial(&self) {
        self.connection.retire();
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        const PASSING: [&str; 8] = [
            "BUSY",
            "CLUSTERDOWN",
            "LOADING",
            "MASTERDOWN",
            "NOREPLICAS",
            "OOM",
            "READONLY",
            "TRYAGAIN",
        ];
        match failure {
            Failure::NotSent(error) => Self::transient(error),
            Failure::Sent(error) => match refusal(&error) {
                Some(code) if PASSING.contains(&code.as_str()) => Self::transient(plain(error)),
                Some(_) => Self::permanent(plain(error)),
                None => Self::unknown(plain(error)),
            },
        }
    }
}

/// The code of the server's error reply, if that is what `error` is.
pub(super) fn refusal(error: &RedisError) -> Option<String> {
    let errors = error.clone().into_server_errors()?;
    let (_, first) = errors.first()?;
    // Redis 6.2 wraps a command's error: `ERR Error running script (…): …: -READONLY You can't…`.
    let wrapped = first
        .details()
        .filter(|details| details.starts_with("Error running script"))
        .and_then(|details| details.split_once(": -")?.1.split(' ').next());
    Some(wrapped.unwrap_or(first.code()).to_owned())
}

/// The error as text. A server that does not know a command repeats its arguments, which are cut.
pub(super) fn plain(error: RedisError) -> BoxError {
    let text = match error.clone().into_server_errors().as_deref() {
        // One refusal stands for a whole batch.
        Some([(_, first), ..]) => {
            format!("{} {}", first.code(), first.details().unwrap_or_default())
        }
        _ => error.to_string(),
    };
    format!("valkey: {}", text.split(", with args").next().unwrap_or_default()).into()
}
