//! Every request that may be sent. The dry run and the stated limit are read from this same list.

use super::profile::{ServiceProfile, Template};
use crate::profile::{Fingerprint, KeySyntax};
use crate::terms::named;

/// How many duplicates are sent together.
const AT_ONCE: usize = 8;
/// How often a client that hung up asks again while it gets the conflict.
pub(super) const RETRIES: usize = 5;
/// The count is read twice before the first request and twice after the last, to see that it is still.
const STILLNESS_COUNTS: usize = 4;

named! {
    /// Something that a client can see of a running service.
    pub enum Check {
        /// A retry gets the first response, and does no work.
        Replay = "replay",
        /// Duplicates that arrive together run once.
        ConcurrentDuplicates = "concurrent-duplicates",
        /// A different request under a used key is refused, and the record stands.
        Mismatch = "mismatch",
        /// Two callers who pick the same key do not meet.
        Scopes = "scopes",
        /// Keys are read as the protocol says, and long ones are not cut short.
        KeySyntax = "key-syntax",
        /// A client that hangs up and retries gets a response, and the work is done once.
        HangUp = "hang-up",
    }
}

/// The requests under one new key, and what they ask of the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Round {
    /// The sample alone, which shows what one run counts for.
    Sample,
    /// The sample under two keys, which shows whether two runs answer alike.
    TwoKeys,
    Retry,
    AtOnce,
    /// The other body under a key of its own, which shows that it is a valid request.
    OtherBodyAlone,
    OtherBody,
    OtherCaller,
    OtherCallerAndBody,
    Quoted,
    Malformed,
    LongKeys,
    /// The client hangs up after this many hundredths of the time that a run takes.
    HangUp(u32),
}

/// The value of the key's header, given the round's UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Bare,
    /// A second UUID.
    Second,
    Quoted,
    Unterminated,
    Comma,
    /// Padded to this length, and ending in this character.
    Long(usize, char),
}

impl Key {
    pub fn spell(self, [uuid, second]: &[String; 2]) -> String {
        match self {
            Self::Bare => uuid.clone(),
            Self::Second => second.clone(),
            Self::Quoted => format!("\"{uuid}\""),
            Self::Unterminated => format!("\"{uuid}"),
            Self::Comma => format!("{uuid}, {second}"),
            Self::Long(length, last) => format!("{uuid:x<0$}{last}", length - 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    /// So many copies at once.
    Copies(usize),
    /// The client does not wait for the answer.
    HangsUp(u32),
    /// Again and again while the answer is the conflict, [`RETRIES`] times at most.
    Persists,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub name: &'static str,
    pub key: Key,
    pub has_other_body: bool,
    pub is_other_caller: bool,
    pub manner: Manner,
}

impl Step {
    fn most_requests(&self) -> usize {
        match self.manner {
            Manner::Copies(copies) => copies,
            Manner::HangsUp(_) => 1,
            Manner::Persists => RETRIES,
        }
    }

    /// Its request, but for the key.
    pub fn template(&self, profile: &ServiceProfile) -> Template {
        let mut template = profile.sample.clone();
        if let Some(other) = profile.other_body.as_ref().filter(|_| self.has_other_body) {
            template.body = other.clone();
        }
        if self.is_other_caller {
            template.headers.extend(profile.other_caller.clone());
        }
        template
    }
}

impl Round {
    pub fn steps(self) -> Vec<Step> {
        let manner = Manner::Copies(1);
        let keyed =
            |name, key| Step { name, key, has_other_body: false, is_other_caller: false, manner };
        let plain = |name| keyed(name, Key::Bare);
        let other_body = |name| Step { has_other_body: true, ..plain(name) };
        let (first, retry) = (plain("the first request"), plain("its retry"));
        match self {
            Self::Sample => vec![plain("the sample")],
            Self::TwoKeys => vec![first, keyed("the same under another key", Key::Second)],
            Self::Retry => vec![first, retry, plain("a second retry")],
            Self::AtOnce => {
                vec![
                    Step { manner: Manner::Copies(AT_ONCE), ..plain("a duplicate") },
                    plain("a later retry"),
                ]
            }
            Self::OtherBodyAlone => vec![other_body("the other body under a new key")],
            Self::OtherBody => vec![first, other_body("the other body under that key"), retry],
            Self::OtherCaller => {
                vec![
                    first,
                    Step { is_other_caller: true, ..plain("the other caller's equal request") },
                    retry,
                ]
            }
            Self::OtherCallerAndBody => {
                vec![
                    first,
                    Step { is_other_caller: true, ..other_body("the other caller's other body") },
                ]
            }
            Self::Quoted => vec![first, keyed("its retry with the key in quotes", Key::Quoted)],
            Self::Malformed => vec![
                keyed("a key with no closing quote", Key::Unterminated),
                keyed("a bare key with a comma", Key::Comma),
                keyed("a key of 256 bytes", Key::Long(256, 'a')),
            ],
            Self::LongKeys => vec![
                keyed("a key of 255 bytes", Key::Long(255, 'a')),
                keyed("one that differs in its last byte", Key::Long(255, 'b')),
            ],
            Self::HangUp(percent) => vec![
                Step {
                    manner: Manner::HangsUp(percent),
                    ..plain("a request whose client hangs up")
                },
                Step { manner: Manner::Persists, ..retry },
            ],
        }
    }

    /// Whether the effects are counted before and after it.
    pub fn is_counted(self) -> bool {
        !matches!(
            self,
            Self::OtherBodyAlone | Self::OtherCallerAndBody | Self::Malformed | Self::TwoKeys
        )
    }
}

/// What will be sent to a service.
pub struct Plan<'a> {
    pub(super) profile: &'a ServiceProfile,
    /// The first ones belong to no check: they show how the service's answers are to be read.
    pub(super) rounds: Vec<(Option<Check>, Round)>,
    /// The checks that are not made, each with the reason.
    pub(super) left_out: Vec<(Check, &'static str)>,
}

impl<'a> Plan<'a> {
    /// The plan for the checks in `only`, or for all if that is empty.
    pub fn new(profile: &'a ServiceProfile, only: &[Check]) -> Self {
        let mut rounds = vec![(None, Round::Sample), (None, Round::TwoKeys)];
        let mut left_out = Vec::new();
        for &check in Check::ALL {
            let is_asked_for = only.is_empty() || only.contains(&check);
            match if is_asked_for { rounds_of(check, profile) } else { Err("it was not asked for") }
            {
                Ok(its) => rounds.extend(its.into_iter().map(|round| (Some(check), round))),
                Err(reason) => left_out.push((check, reason)),
            }
        }
        Self { profile, rounds, left_out }
    }

    /// The most requests that are sent to `url`, and the most that count effects.
    pub(super) fn most_requests(&self) -> (usize, usize) {
        let rounds = || self.rounds.iter().map(|(_, round)| round);
        let sent = rounds().flat_map(|round| round.steps()).map(|step| step.most_requests()).sum();
        let counts = 2 * rounds().filter(|round| round.is_counted()).count() + STILLNESS_COUNTS;
        (sent, if self.profile.effects.is_some() { counts } else { 0 })
    }

    /// How many requests go where, in a sentence.
    pub fn extent(&self) -> String {
        let (sent, counts) = self.most_requests();
        let target = |it: &Template| format!("{} {}", it.method, it.url.shown);
        let counting = self.profile.effects.as_ref().map(|effects| {
            format!(
                ", and {counts} to {} on the same host to count effects",
                target(&effects.request)
            )
        });
        format!(
            "At most {sent} requests to {}{}.",
            target(&self.profile.sample),
            counting.unwrap_or_default()
        )
    }

    /// All that would be sent, with no secret in it.
    pub fn dry_run(&self) -> String {
        let Self { profile, .. } = self;
        let mut lines = vec![format!("Dry run: nothing is sent. {}", self.extent()), String::new()];
        let headers = |headers: &super::profile::Headers| {
            Vec::from_iter(headers.iter().map(|(name, value)| format!("  {name}: {}", value.shown)))
        };
        lines.push(format!(
            "The sample, with a new UUID in `{}` for each round:",
            profile.key_header
        ));
        lines.extend(headers(&profile.sample.headers));
        lines.push(format!("  {}", profile.sample.body.shown));
        lines
            .extend(profile.other_body.iter().map(|it| format!("The other body:\n  {}", it.shown)));
        lines.extend((!profile.other_caller.is_empty()).then(|| "The other caller:".to_owned()));
        lines.extend(headers(&profile.other_caller));
        lines.push("\nThe rounds. Each may make the service do its real work:".to_owned());
        for (check, round) in &self.rounds {
            let step = |step: &Step| match step.manner {
                Manner::Copies(copies @ 2..) => format!("{} ({copies} at once)", step.name),
                Manner::Persists => format!("{} (up to {RETRIES} times)", step.name),
                _ => step.name.to_owned(),
            };
            let steps = Vec::from_iter(round.steps().iter().map(step)).join("; ");
            lines.push(format!("  {:22} {steps}", check.map_or("(to begin with)", Check::name)));
        }
        lines.extend(
            self.left_out.iter().map(|(check, why)| format!("  {check:22} left out: {why}")),
        );
        lines.join("\n") + "\n"
    }
}

fn rounds_of(check: Check, profile: &ServiceProfile) -> Result<Vec<Round>, &'static str> {
    let (behaviour, has_other_body) = (&profile.behaviour, profile.other_body.is_some());
    Ok(match check {
        Check::Replay => vec![Round::Retry],
        Check::ConcurrentDuplicates => vec![Round::AtOnce; 2],
        Check::Mismatch if behaviour.fingerprint == Fingerprint::None => {
            return Err("the service does not compare requests (fingerprint)");
        }
        Check::Mismatch if !has_other_body => return Err("the profile has no `other_body`"),
        Check::Mismatch => vec![Round::OtherBodyAlone, Round::OtherBody],
        Check::Scopes if !behaviour.scoped => {
            return Err("all callers share one set of keys (scoped)");
        }
        Check::Scopes if profile.other_caller.is_empty() => {
            return Err("the profile has no [other_caller]");
        }
        Check::Scopes if has_other_body => vec![Round::OtherCaller, Round::OtherCallerAndBody],
        Check::Scopes => vec![Round::OtherCaller],
        Check::KeySyntax
            if behaviour.key_syntax != KeySyntax::Spec || behaviour.key_shape.is_some() =>
        {
            return Err(
                "the service does not read keys as the protocol says (key_syntax, key_shape)",
            );
        }
        Check::KeySyntax => vec![Round::Quoted, Round::Malformed, Round::LongKeys],
        Check::HangUp => vec![Round::HangUp(30), Round::HangUp(70)],
    })
}
