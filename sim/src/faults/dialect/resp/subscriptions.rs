//! What a subscriber is sent. In RESP2 only the connection's state tells it from a reply.

use bytes::Bytes;

use crate::faults::dialect::Meaning;
use crate::wire::resp::{Protocol, Value};

#[derive(Default)]
pub struct Subscriptions {
    pub is_listening: bool,
    /// How a message on the latest subscription begins.
    envelope: Vec<Value>,
}

impl Subscriptions {
    /// What `value` means, if it is a push. `confirmations` is how many the oldest open request
    /// awaits: one for each channel that it names.
    pub fn read(&mut self, value: &Value, confirmations: Option<&mut usize>) -> Option<Meaning> {
        let is_push = matches!(value, Value::Push(_));
        let awaited = confirmations.filter(|awaited| **awaited > 0);
        if !is_push && !self.is_listening && awaited.is_none() {
            return None;
        }
        let items = value.as_items()?;
        let kind = items.first()?.as_bytes()?;
        match (&kind[..], items) {
            (b"message" | b"pmessage" | b"smessage", [.., payload]) => {
                Some(Meaning::Notification { payload: payload.as_bytes()?.clone() })
            }
            (kind, [_, channel, Value::Integer(count)]) if kind.ends_with(b"subscribe") => {
                self.is_listening = *count > 0;
                if let Some(envelope) = envelope(kind, channel) {
                    self.envelope = envelope;
                }
                Some(awaited.map_or(Meaning::Unsolicited, |awaited| {
                    *awaited -= 1;
                    Meaning::Reply { is_error: false, is_last: *awaited == 0 }
                }))
            }
            _ => is_push.then_some(Meaning::Unsolicited),
        }
    }

    pub fn notification(&self, payload: &str, protocol: Protocol) -> Bytes {
        Value::Push([self.envelope.as_slice(), &[Value::bulk(payload.to_owned())]].concat())
            .to_bytes(protocol)
    }
}

fn envelope(confirmation: &[u8], channel: &Value) -> Option<Vec<Value>> {
    Some(match confirmation {
        b"subscribe" => vec![Value::bulk("message"), channel.clone()],
        b"ssubscribe" => vec![Value::bulk("smessage"), channel.clone()],
        b"psubscribe" => vec![Value::bulk("pmessage"), channel.clone(), channel.clone()],
        _ => return None,
    })
}
