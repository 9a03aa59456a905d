//! What can be wrong with one step, whatever comes before it.

use std::time::Duration;

use super::{MAX_DURATION, ensure};
use crate::scenario::{Expect, Send};
use crate::terms::{Fault, FaultKind, Site, Size, unknown};

const MAX_KEY_LENGTH: usize = 4_096;

pub(super) fn check_send(send: &Send) -> Result<(), String> {
    let mut key_texts = send.key.iter().chain(send.header.iter().flatten());
    let can_be_sent = |text: &String| {
        text.len() <= MAX_KEY_LENGTH && http::HeaderValue::from_bytes(text.as_bytes()).is_ok()
    };
    ensure(
        key_texts.all(can_be_sent),
        "a key is too long or has a character that HTTP cannot carry",
    )?;
    let key_length = send.key_length.unwrap_or(0);
    ensure(
        key_length <= MAX_KEY_LENGTH,
        format!("`key_length` is past the limit of {MAX_KEY_LENGTH}"),
    )?;
    ensure(
        send.stated_size() <= Size::MAX_BODY,
        format!("the body is past the limit of {}", Size::MAX_BODY),
    )?;
    if let Some(json) = &send.json {
        let is_alone = send.body.is_none() && send.body_length.is_none();
        ensure(is_alone, "`json` is the whole body, so it goes with no `body` or `body_length`")?;
        serde_json::from_str::<serde::de::IgnoredAny>(json)
            .map_err(|error| format!("`json` is not JSON: {error}"))?;
    }
    let is_scope =
        |scope: &String| !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic());
    ensure(send.scope.as_ref().is_none_or(is_scope), "`scope` must be ASCII, with no spaces")?;
    ensure(
        send.path.as_deref().is_none_or(is_normal_target),
        "`path` must be a normalised path such as /orders?page=2",
    )?;
    ensure(send.count() > 0, "`copies` and `keys` must be at least 1")?;
    ensure(send.keys.is_none() || send.key.is_some(), "`keys` needs a `key` to number")?;
    check_durations([send.takes, send.hangs_up, send.uploads_for, send.streams_for])?;
    check_status(send.status)
}

pub(super) fn check_expect(expect: &Expect) -> Result<(), String> {
    let Expect { replays, gets, status, within, after, .. } = expect;
    ensure(replays.is_none() || gets.is_none(), "`expect` takes either `replays` or `gets`")?;
    ensure(
        replays.is_some() || gets.is_some() || expect.expectation().is_some(),
        "`expect` needs `replays`, `gets`, `status`, `runs`, `within` or `after`",
    )?;
    ensure(status.is_none_or(|it| (200..600).contains(&it)), "`status` must be 200 to 599")?;
    ensure(
        after.zip(*within).is_none_or(|(after, within)| after <= within),
        "no answer can come both after `after` and within `within`",
    )?;
    check_durations([*within, *after])
}

/// The judge compares targets as text, so two spellings of one target must not both be possible.
fn is_normal_target(target: &str) -> bool {
    let url = url::Url::parse(&format!("http://server{target}"));
    let is_unchanged =
        |url: url::Url| &url[url::Position::BeforePath..url::Position::AfterQuery] == target;
    url.is_ok_and(is_unchanged) && !target.ends_with('?') && target.parse::<http::Uri>().is_ok()
}

pub(super) fn check_status(status: Option<u16>) -> Result<(), String> {
    let is_status = |status| (200..599).contains(&status);
    ensure(
        status.is_none_or(is_status),
        "`status` must be 200 to 598; to throw, use answer = \"throw\"",
    )
}

pub(super) fn check_durations(
    durations: impl IntoIterator<Item = Option<Duration>>,
) -> Result<(), String> {
    let within = durations.into_iter().flatten().all(|duration| duration <= MAX_DURATION);
    ensure(within, "a duration is past the limit of 1 hour")
}

pub(super) fn check_fault(fault: &Fault) -> Result<(), String> {
    let kind = fault.kind;
    let counts = [fault.nth, fault.at_message, fault.times];
    ensure(!counts.contains(&Some(0)), "`nth`, `at_message` and `times` count from 1")?;
    let needs_a_key = kind == FaultKind::ForgeEarly || kind.acts_on_a_record();
    ensure(!needs_a_key || fault.key_of.is_some(), format!("`{kind}` needs `key_of`"))?;
    if kind.site() == Site::Database {
        ensure(fault.on.is_none(), format!("`{kind}` acts on every server, so it takes no `on`"))?;
    } else {
        ensure(fault.database.is_none(), format!("`{kind}` takes no `database`"))?;
    }
    if let Some(only) = kind.only_database() {
        ensure(fault.database.is_none_or(|it| it == only), format!("`{kind}` is for {only} only"))?;
    }
    check_durations([fault.by, fault.lasts])
}

pub(super) fn check_report(kind: &str) -> Result<(), String> {
    use idemkeys::ErrorKind::*;
    let provokable = [
        ClaimFailed,
        WakeFailed,
        CompleteFailed,
        ReleaseFailed,
        RenewFailed,
        LeaseLost,
        AnnounceFailed,
        AnnouncementsDropped,
        ListenerFailed,
        TooManyWaiters,
        HandlerFailed,
        Overloaded,
        EndingAbandoned,
    ];
    let names = provokable.map(idemkeys::ErrorKind::as_str);
    ensure(names.contains(&kind), unknown("kind of report", kind, names))
}
