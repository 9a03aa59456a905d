//! A Valkey listener that heals itself, unless its bug is that it does not.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use idemkeys::{BoxError, Identity, Sink};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Mutant;
use crate::subject::{Backends, Line};
use crate::wire::resp::Value;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
const REPLY_DEADLINE: Duration = Duration::from_secs(2);
const BACK_OFF: Duration = Duration::from_millis(500);

pub async fn keep_listening(mutant: Mutant, backends: Arc<Backends>, sink: Arc<dyn Sink>) {
    for failures in 1.. {
        let Err(error) = listen(mutant, &backends, &*sink).await;
        match mutant {
            Mutant::NeverResubscribes => return,
            Mutant::ResubscribesOnce if failures > 1 => return,
            Mutant::ListenerErrorIsFatal => panic!("the listener failed: {error}"),
            Mutant::NoBackOff => {}
            _ => sleep(BACK_OFF).await,
        }
    }
}

async fn listen(
    mutant: Mutant,
    backends: &Backends,
    sink: &dyn Sink,
) -> Result<Infallible, BoxError> {
    let mut line = timeout(REPLY_DEADLINE, Line::open(backends)).await??;
    line.send(&[b"SUBSCRIBE", backends.config.channel.as_bytes()]).await?;
    timeout(REPLY_DEADLINE, line.receive()).await??;
    sink.reconnected();
    loop {
        let heartbeat = Instant::now() + HEARTBEAT_EVERY;
        while let Ok(message) = timeout_at(heartbeat, line.receive()).await {
            deliver(mutant, &message?, sink);
        }
        if mutant == Mutant::NoHeartbeat {
            continue;
        }
        line.send(&[b"PING"]).await?;
        let deadline = Instant::now() + REPLY_DEADLINE;
        loop {
            match timeout_at(deadline, line.receive()).await?? {
                reply if payload(&reply).is_none() => break,
                _ if mutant == Mutant::HeartbeatSwallows => {}
                message => deliver(mutant, &message, sink),
            }
        }
    }
}

fn payload(message: &Value) -> Option<&[u8]> {
    let [_kind, _channel, payload] = message.as_items()? else { return None };
    Some(payload.as_bytes()?)
}

fn deliver(mutant: Mutant, message: &Value, sink: &dyn Sink) {
    match payload(message).and_then(Identity::from_hex) {
        Some(identity) => sink.wake(identity),
        None => assert!(mutant != Mutant::GarbageIsFatal, "a payload is no identity"),
    }
}
