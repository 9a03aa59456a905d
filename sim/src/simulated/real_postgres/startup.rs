//! The messages that open a connection: a request for encryption, a cancel request, or a session.

use std::rc::Rc;

use bytes::BytesMut;

use super::backend::{Backend, End};
use super::client::{Client, Stream};
use super::server::State;
use super::timeouts::{NAMES, PREFIX};
use crate::wire::postgres::{DECLINE_ENCRYPTION, Frontend, encode};

pub async fn open(state: &Rc<State>, client: &mut Client<impl Stream>) -> Result<Backend, End> {
    loop {
        match client.next().await?.message() {
            Ok(Frontend::SslRequest | Frontend::GssEncRequest) => {
                client.send(&mut BytesMut::from(DECLINE_ENCRYPTION)).await?;
            }
            Ok(Frontend::Cancel(id)) => {
                state.cancel(id);
                return Err(End::silently());
            }
            Ok(Frontend::Startup(settings)) => return connect(state, &settings),
            _ => return Err(End::fatal("08P01", "invalid startup packet")),
        }
    }
}

/// A timeout can be a setting of its own, or one of the `options`.
fn connect(state: &Rc<State>, settings: &[(&str, &str)]) -> Result<Backend, End> {
    let rename = |word: &str| {
        let setting = word.trim_start_matches("--").trim_start_matches("-c");
        let name = setting.split('=').next().unwrap_or("").to_ascii_lowercase().replace('-', "_");
        let prefix = if NAMES.contains(&&*name) { PREFIX } else { "" };
        format!("{}{prefix}{setting}", &word[..word.len() - setting.len()])
    };
    let renamed = Vec::from_iter(settings.iter().map(|&(name, value)| match name {
        "options" => (name.to_owned(), Vec::from_iter(value.split(' ').map(rename)).join(" ")),
        _ => (rename(name), value.to_owned()),
    }));
    let renamed = Vec::from_iter(renamed.iter().map(|(name, value)| (&**name, &**value)));
    let mut backend = Backend::connect(state, encode::startup(&renamed))?;
    backend.traits.sets_timeouts |= renamed != settings;
    Ok(backend)
}
