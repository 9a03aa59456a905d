//! Checks that a server keeps to the subject contract, before anything is held against its library.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;

use super::LiveError;
use super::error::with_causes;
use super::handler::{HELD, PASSING};
use super::process::Server;
use super::world::{LiveWorld, post};
use crate::history::{Event, Recorder, What};
use crate::profile::LoadLimits;

/// How long a request gets to reach the handler.
const PATIENCE: Duration = Duration::from_secs(8);
const MAX_QUOTED_CHARS: usize = 200;

/// Checks the world's first server, which is running. `key` is unique to the run.
pub(super) async fn check(world: &LiveWorld, key: &str, at_once: usize) -> Result<(), LiveError> {
    let server = &world.servers[0];
    let checked = async {
        calls_the_handler(world, server, key).await?;
        serves_at_once(world, server, key, at_once).await
    };
    let Err(problem) = checked.await else { return Ok(()) };
    // Its log is whole only once it has ended.
    server.remove().await?;
    Err(server.blame(problem))
}

/// A server that goes straight to its external store would seem to run through every outage.
pub(super) fn uses_the_relay(world: &LiveWorld, recorder: &Recorder) -> Result<(), LiveError> {
    let is_connection = |event: &Event| matches!(event.what, What::Connected { .. });
    match recorder.read(|events| events.iter().any(is_connection)) {
        true => Ok(()),
        false => Err(world.servers[0].blame(
            "served a request without connecting to IK_STORE_ADDRESS. It must reach its store at \
             that host and port, or else its profile must leave `store_address` out."
                .to_owned(),
        )),
    }
}

async fn calls_the_handler(world: &LiveWorld, server: &Server, key: &str) -> Result<(), String> {
    let answer = timeout(PATIENCE, post(server, PASSING, Some(key))).await;
    let calls = *world.handler.calls.borrow();
    let outcome = match answer {
        _ if calls.passing > 0 => return Ok(()),
        _ if calls.nameless > 0 => {
            return Err("called the handler without the request's `x-request-id` header. \
                        Copy that header into the POST to IK_HANDLER_URL."
                .to_owned());
        }
        Ok(Err(error)) => {
            return Err(format!(
                "printed `listening`, but a request to that port failed: {}. It must serve \
                 HTTP/1.1 on {} by the time it prints that line, and keep running.",
                with_causes(&*error),
                server.profile.network.server_address
            ));
        }
        Ok(Ok((status, _))) if status.is_success() => format!("was answered with {status}"),
        Ok(Ok((status, body))) => format!(
            "was answered with {status} {:?}",
            server.censor(body).chars().take(MAX_QUOTED_CHARS).collect::<String>()
        ),
        Err(_) => format!("had no answer after {} s", PATIENCE.as_secs()),
    };
    Err(format!(
        "never called the handler: a POST with a new key {outcome}. For such a request it must \
         send a POST to IK_HANDLER_URL with the same `x-request-id`, and answer with what comes back."
    ))
}

/// Sends each request once the one before is held in the handler. They have no key, because a
/// library that makes one key wait for another breaks a rule and not the contract.
async fn serves_at_once(
    world: &LiveWorld,
    server: &Server,
    key: &str,
    at_once: usize,
) -> Result<(), String> {
    let mut calls = world.handler.calls.subscribe();
    let mut under_way = FuturesUnordered::new();
    for held in 0..at_once {
        under_way.push(async move {
            // Some libraries insist on a key.
            let _ = post(server, HELD, None).await;
            let _ = post(server, HELD, Some(&format!("{key}-{held}"))).await;
        });
        tokio::select! {
            biased;
            _ = calls.wait_for(|calls| calls.held > held) => {}
            _ = timeout(PATIENCE, under_way.next()) => return Err(too_few(held)),
        }
    }
    Ok(())
}

fn too_few(held: usize) -> String {
    let served = match held {
        0 => return "called the handler for its first request, and not for its second.".to_owned(),
        1 => "a single request".to_owned(),
        _ => format!("only {held} requests"),
    };
    format!(
        "serves {served} at a time: while the handler was held, the next request did not reach \
         it. It must serve {} at once; use a threaded or asynchronous server.",
        LoadLimits::CONTRACT_REQUESTS
    )
}
