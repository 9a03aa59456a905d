//! Holds each round's answers to the rules. It convicts only on a sign that the service is known to give.

use super::plan::Round;
use super::play::{Exchange, Played};
use super::runs::Signs;
use crate::terms::{Rule, duration};

/// Why a round did not simply pass.
pub(super) enum Problem {
    Broken(Rule, String),
    /// Nothing is shown to be wrong, but the round did not show what it set out to.
    Doubt(String),
    /// What could be seen was right, and this part could not be seen.
    Unseen(&'static str),
}

use Problem::{Broken, Doubt, Unseen};

type Judged = Result<(), Problem>;

const NO_SIGN: &str = "nothing tells a replay from a second run: every run answers alike, and no replay \
    is marked. Add [effects] to the profile";
const OPAQUE: &str =
    "If the service takes keys as they come, set `key_syntax = \"opaque\"` under [behaviour]";

pub(super) fn judge(signs: &Signs<'_>, played: &Played) -> Judged {
    let (judge, all) = (Judge { signs, played }, &played.exchanges[..]);
    let behaviour = &signs.profile.behaviour;
    match (played.round, all) {
        (Round::Retry, [first, ..]) => {
            judge.succeeds(first)?;
            judge.ran_once(all)?;
            all[1..].iter().try_for_each(|retry| judge.is_served(retry))?;
            judge.is_marked(first, &all[1])
        }
        (Round::AtOnce, [duplicates @ .., retry]) => {
            judge.ran_once(all)?;
            let mut others =
                duplicates.iter().filter(|it| it.status() != Some(behaviour.conflict_status));
            others.try_for_each(|it| {
                judge.succeeds_or(it, Rule::HonestConflict, "conflict_status")
            })?;
            match duplicates.iter().any(Exchange::succeeded) {
                true => judge.is_served(retry),
                false => Err(Broken(
                    Rule::HonestConflict,
                    "every duplicate got the conflict, and none got a response".to_owned(),
                )),
            }
        }
        (Round::OtherBody, [first, other, _]) => {
            judge.succeeds(first)?;
            judge.is_refused_as_mismatch(first, other)?;
            judge.is_served(&all[2])?;
            judge.ran_once([first, &all[2]])
        }
        (Round::OtherCaller, [first, other, retry]) => {
            judge.succeeds(first)?;
            judge.runs_apart(first, other)?;
            judge.is_served(retry)?;
            let changed =
                signs.difference(first, retry).filter(|_| signs.difference(other, retry).is_none());
            changed.map_or(Ok(()), |_| {
                Err(Broken(
                    Rule::Isolation,
                    "the first caller's retry got the other caller's response".to_owned(),
                ))
            })
        }
        (Round::OtherCallerAndBody, [first, other]) => {
            judge.succeeds(first)?;
            match other.status() == Some(behaviour.mismatch_status) {
                true => Err(judge.broken(Rule::Isolation, other, "as if the key were the first caller's. If callers share keys on purpose, set `scoped = false` under [behaviour]")),
                false => judge.succeeds(other),
            }
        }
        (Round::Quoted, [first, quoted]) => {
            judge.succeeds(first)?;
            let same_key = judge.is_served(quoted).and_then(|()| judge.ran_once(all));
            same_key.map_err(|problem| match problem {
                Broken(_, seen) => Broken(
                    Rule::KeySyntax,
                    format!("a key in quotes was not taken for the same key: {seen}. {OPAQUE}"),
                ),
                other => other,
            })
        }
        (Round::Malformed, _) => all.iter().try_for_each(|it| match it.status() {
            Some(400..429 | 431) => Ok(()),
            Some(200..300 | 500) => {
                Err(judge.broken(Rule::KeySyntax, it, &format!("and is malformed. {OPAQUE}")))
            }
            _ => Err(judge.doubt(it)),
        }),
        (Round::LongKeys, [one, other]) => {
            if matches!(one.status(), Some(400..429 | 500)) {
                return Err(judge.broken(
                    Rule::KeySyntax,
                    one,
                    &format!("and is well formed. {OPAQUE}"),
                ));
            }
            judge.succeeds(one)?;
            judge.runs_apart(one, other)
        }
        (Round::HangUp(_), [_, .., last]) => judge.survives_hang_up(last),
        _ => all.iter().try_for_each(|it| judge.succeeds(it)),
    }
}

struct Judge<'a> {
    signs: &'a Signs<'a>,
    played: &'a Played,
}

impl Judge<'_> {
    fn told(&self, exchange: &Exchange) -> String {
        format!("{} {}", exchange.name, exchange.told(self.signs.profile))
    }

    fn broken(&self, rule: Rule, exchange: &Exchange, remark: &str) -> Problem {
        Broken(rule, format!("{}, {remark}", self.told(exchange)))
    }

    fn doubt(&self, exchange: &Exchange) -> Problem {
        Doubt(self.told(exchange))
    }

    /// A request that the round builds on. Its failure is no fault of the idempotency layer.
    fn succeeds(&self, exchange: &Exchange) -> Judged {
        exchange.succeeded().then_some(()).ok_or_else(|| self.doubt(exchange))
    }

    /// A rate limit, a gateway's error or a lost connection may have nothing to do with the key.
    fn succeeds_or(&self, exchange: &Exchange, rule: Rule, key: &str) -> Judged {
        match exchange.status() {
            Some(200..300) => Ok(()),
            Some(500) => {
                Err(self.broken(Rule::Survives, exchange, "though nothing was wrong with it"))
            }
            None | Some(300..=399 | 401 | 408 | 429 | 501..) => Err(self.doubt(exchange)),
            Some(status) if !key.is_empty() => {
                let advice = format!(
                    "which the profile does not expect. If that is meant, set `{key} = {status}` under [behaviour]"
                );
                Err(self.broken(rule, exchange, &advice))
            }
            Some(_) => Err(self.broken(
                rule,
                exchange,
                "and not the response that was given under its key",
            )),
        }
    }

    /// A retry that was sent after its key's response had arrived.
    fn is_served(&self, retry: &Exchange) -> Judged {
        if retry.status() == Some(self.signs.profile.behaviour.conflict_status) {
            return Err(self.broken(
                Rule::StoredBeforeAnswer,
                retry,
                "though a response had already been given under its key",
            ));
        }
        self.succeeds_or(retry, Rule::TrueReplay, "")
    }

    /// All that succeeded among `exchanges` come from one run, and agree.
    fn ran_once<'e>(&self, exchanges: impl IntoIterator<Item = &'e Exchange>) -> Judged {
        let Self { signs, played } = self;
        let runs = signs.runs(played);
        if let Some(runs @ 2..) = runs {
            return Err(Broken(
                Rule::RunOnce,
                format!("the count shows {runs} runs under one key"),
            ));
        }
        let served = Vec::from_iter(exchanges.into_iter().filter(|it| it.succeeded()));
        let unmarked = served.iter().filter(|it| !signs.is_marked(it)).count();
        if let Some(part) = served.iter().find_map(|it| signs.difference(served[0], it)) {
            return Err(match runs == Some(1) || (signs.marks && unmarked <= 1) {
                true => Broken(
                    Rule::TrueReplay,
                    format!("a replay differs from the first response in {part}"),
                ),
                false => Broken(
                    Rule::RunOnce,
                    format!(
                        "two responses under one key differ in {part}, so it ran twice or its replay is not faithful"
                    ),
                ),
            });
        }
        let is_one_run = runs == Some(1) || signs.runs_differ;
        match runs {
            _ if signs.marks && unmarked > 1 => {
                let rule = if is_one_run { Rule::TrueReplay } else { Rule::RunOnce };
                Err(Broken(
                    rule,
                    format!("{unmarked} responses under one key are not marked as replays"),
                ))
            }
            Some(..=0) if !served.is_empty() => Err(Doubt(
                "the count did not show the run; raise `settles_within` if it lags".to_owned(),
            )),
            _ if is_one_run || signs.marks => Ok(()),
            _ => Err(Doubt(NO_SIGN.to_owned())),
        }
    }

    fn is_marked(&self, first: &Exchange, replay: &Exchange) -> Judged {
        let header = &self.signs.profile.behaviour.replay_header;
        if header.is_empty() || self.signs.is_marked(replay) {
            return Ok(());
        }
        let instead = self.signs.likely_mark(first, replay).unwrap_or_default();
        let advice =
            format!("If that is meant, set `replay_header = \"{instead}\"` under [behaviour]");
        Err(Broken(Rule::TrueReplay, format!("a replay has no `{header}` header. {advice}")))
    }

    fn is_refused_as_mismatch(&self, first: &Exchange, other: &Exchange) -> Judged {
        if other.status() == Some(self.signs.profile.behaviour.mismatch_status) {
            return Ok(());
        }
        self.succeeds_or(other, Rule::Mismatch, "mismatch_status")?;
        let is_replay =
            self.signs.is_marked(other) || self.signs.difference(first, other).is_none();
        let remark = if is_replay {
            "which is the first request's response. If requests are not compared on purpose, set `fingerprint = \"none\"` under [behaviour]"
        } else {
            "and was not refused"
        };
        Err(self.broken(Rule::Mismatch, other, remark))
    }

    /// `other` belongs to another record than `first`, and gets a run of its own.
    fn runs_apart(&self, first: &Exchange, other: &Exchange) -> Judged {
        let signs = self.signs;
        self.succeeds(other)?;
        let is_alike = signs.difference(first, other).is_none();
        if signs.is_marked(other) || (is_alike && signs.runs_differ) {
            return Err(self.broken(
                Rule::Isolation,
                other,
                &format!("which is a replay of the response to {}", first.name),
            ));
        }
        // A count that moved only once proves nothing: it may cover one caller alone.
        match !is_alike || signs.marks || signs.runs(self.played) == Some(2) {
            true => Ok(()),
            false => {
                Err(Doubt(format!("nothing shows whether {} ran or was replayed", other.name)))
            }
        }
    }

    fn survives_hang_up(&self, last: &Exchange) -> Judged {
        let (profile, runs) = (self.signs.profile, self.signs.runs(self.played));
        if last.status() == Some(profile.behaviour.conflict_status) {
            let held = format!(
                "{} after a client hung up, its retry still got the conflict",
                duration::spell(profile.timeout)
            );
            return Err(match runs {
                Some(1..) => Broken(
                    Rule::KeepsResponse,
                    format!("the work was done, but {held}. The response was not stored"),
                ),
                _ => Doubt(format!(
                    "{held}. Raise `timeout` past the lease to see whether the key is ever freed"
                )),
            });
        }
        self.succeeds_or(last, Rule::HonestConflict, "conflict_status")?;
        match runs {
            Some(runs @ 2..) => Err(Broken(
                Rule::RunOnce,
                format!(
                    "the count shows {runs} runs for a request whose client hung up and retried"
                ),
            )),
            None if !self.signs.is_marked(last) => Err(Unseen(
                "without a count of effects, it cannot be seen whether the request that was hung up on ran too",
            )),
            _ => Ok(()),
        }
    }
}
