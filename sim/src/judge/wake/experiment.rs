//! Whether notifications cause a server's waiters to act, as a randomised experiment.
//!
//! A `prove` step plays one wait again and again, in pairs of trials. In one of each pair, chosen by
//! a coin, the harness holds the notification back. A server that ignores notifications cannot tell
//! the two apart, so however it polls, and however busy the machine is, the trial with the
//! notification is the quicker one at most half the time. Wald's sequential probability ratio test
//! then decides between that and a server whose notified trial is quicker nine times in ten.

use super::Wake;
use crate::judge::allowance::{Allowance, Cause, Kind};
use crate::judge::case::{Case, Trial};
use crate::judge::finding::Finding;
use crate::judge::key::KeyHistory;
use crate::judge::time::{MILLISECOND, Ms, Time, span, within};
use crate::terms::Rule;

const CHANCE_IF_DEAF: f64 = 0.5;
const CHANCE_IF_WOKEN: f64 = 0.9;
/// Either conclusion needs these odds: 12 quicker pairs in a row, or 5 that are not.
const ODDS: f64 = 1_000.0;
/// The pairs after which an experiment is given up, not counting those that an allowance waives.
pub const MOST_PAIRS: usize = 40;
/// A waiter that acts this soon leaves a wake nothing to save, if so many pairs show it.
const INSTANT: Time = 30 * MILLISECOND;
const FEWEST_INSTANT: usize = 6;

/// What the trials of a `prove` step show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    /// Notifications wake the waiter.
    Proved,
    /// They do not.
    Refuted,
    /// The waiter acts at once with or without them, so there is nothing for a wake to save.
    Moot,
    /// Neither, so far.
    Open,
}

/// The trials of one `prove` step.
#[derive(Default)]
pub(in crate::judge) struct Experiment<'k, 'c> {
    pub step: usize,
    /// The pairs in which the notified trial was clearly the quicker.
    pub quicker: usize,
    /// Those in which it was not, though there was time to save.
    pub not_quicker: usize,
    /// Those that tell nothing: both trials were prompt, or no wake was promised.
    pub void: usize,
    /// The void pairs that were prompt by the clock too, and not just for a busy machine.
    instant: usize,
    /// For each pair that an allowance ruled out, that allowance.
    pub waivers: Vec<Allowance>,
    /// The last notified trial that counted, and how long the held one of its pair took.
    last: Option<(Measure<'k, 'c>, Time)>,
}

/// How one trial went, for the slowest of its waiters.
#[derive(Clone, Copy)]
struct Measure<'k, 'c> {
    wake: Wake<'k, 'c>,
    /// From when the waiter could have been woken until it acted.
    delay: Time,
    /// How long the holder took to store and answer. A woken waiter has about as much to do.
    round_trip: Time,
    /// Whether a try of the waiter's was held up across the ending.
    was_held_up: bool,
}

impl<'k, 'c> Experiment<'k, 'c> {
    pub fn all(case: &'c Case<'c>, keys: &'k [KeyHistory<'c>]) -> Vec<Self> {
        let of_step = |trials: &[Trial<'_>]| {
            let mut experiment = Self { step: trials[0].step, ..Self::default() };
            for pair in trials.chunks_exact(2) {
                let arm = |is_held| pair.iter().find(|trial| trial.held_by.is_some() == is_held);
                let [notified, held] = [false, true].map(|it| measure(case, keys, arm(it)?));
                experiment.add(case, notified.zip(held));
            }
            experiment
        };
        case.facts.trials.chunk_by(|a, b| a.step == b.step).map(of_step).collect()
    }

    fn add(&mut self, case: &Case<'_>, pair: Option<(Measure<'k, 'c>, Measure<'k, 'c>)>) {
        if self.conclusion() != Conclusion::Open {
            return;
        }
        let Some((notified, held)) = pair else { return self.void += 1 };
        // A busy machine is as likely to slow either trial, so it needs no allowance here.
        if let Some(waiver) = notified.wake.waiver.filter(|it| it.cause != Cause::BusyMachine) {
            return self.waivers.push(waiver);
        }
        let beats = |a: Time, b: Time| a + a / 2 + MILLISECOND < b;
        let slower = notified.delay.max(held.delay);
        let is_prompt = slower <= 2 * notified.round_trip.max(held.round_trip) + MILLISECOND;
        // A pair is set aside only for what is true of both trials alike. Setting aside those whose
        // held trial was prompt would favour a deaf server with uneven polls.
        let is_instant = slower <= INSTANT.max(2 * case.hop);
        // If the first call of a try was held up, its second finds the ending, with no need of a wake.
        let needed_no_wake = is_instant && notified.was_held_up && held.was_held_up;
        let is_tie = !beats(notified.delay, held.delay) && !beats(held.delay, notified.delay);
        if needed_no_wake || is_tie && is_prompt {
            self.instant += usize::from(is_instant);
            return self.void += 1;
        }
        match beats(notified.delay, held.delay) {
            true => self.quicker += 1,
            false => self.not_quicker += 1,
        }
        self.last = Some((notified, held.delay));
    }

    /// The pairs that no allowance waived.
    pub fn pairs(&self) -> usize {
        self.quicker + self.not_quicker + self.void
    }

    pub fn conclusion(&self) -> Conclusion {
        let log_odds = self.quicker as f64 * (CHANCE_IF_WOKEN / CHANCE_IF_DEAF).ln()
            + self.not_quicker as f64 * ((1.0 - CHANCE_IF_WOKEN) / (1.0 - CHANCE_IF_DEAF)).ln();
        match log_odds {
            odds if odds >= ODDS.ln() => Conclusion::Proved,
            odds if odds <= -ODDS.ln() => Conclusion::Refuted,
            _ if self.instant >= FEWEST_INSTANT + 3 * (self.quicker + self.not_quicker) => {
                Conclusion::Moot
            }
            _ => Conclusion::Open,
        }
    }

    /// The wake of the last trial that counted.
    pub fn wake(&self) -> Option<Wake<'k, 'c>> {
        self.last.map(|(notified, _)| notified.wake)
    }

    /// The finding that it was refuted, `though` something held.
    pub fn finding(&self, case: &Case<'_>, rule: Rule, though: &str) -> Option<Finding> {
        let (notified, held) = self.last.filter(|_| self.conclusion() == Conclusion::Refuted)?;
        let waiter = notified.wake.waiter;
        let message = format!(
            "notifications do not wake the waiters of server {}, though {though}: in {} of {} pairs of \
             trials, one acted no sooner than when the harness held the notification back; in the last, \
             {waiter} took {}, against {} with it held back",
            waiter.server,
            self.not_quicker,
            self.quicker + self.not_quicker,
            Ms(notified.delay),
            Ms(held),
        );
        let finding = Finding::new(rule, waiter, case.resolved(waiter), message);
        Some(
            finding
                .because(crate::judge::Cause::NoWake)
                .with_claim(notified.wake.claim)
                .trusting_the_record()
                .timed(),
        )
    }
}

fn measure<'k, 'c>(
    case: &'c Case<'c>,
    keys: &'k [KeyHistory<'c>],
    trial: &Trial<'_>,
) -> Option<Measure<'k, 'c>> {
    let of_waiter = |&waiter: &u32| {
        let waiter = &case.facts.requests[waiter as usize];
        let wake = Wake::awaited(case, &keys[waiter.identity?], waiter)?;
        let (server, ended) = (waiter.server, wake.claim.ending?.began.at);
        let waiting = span(ended, case.resolved(waiter).at);
        // Time is counted from when the notification reached the fault layer, so that a holder
        // which is slow to announce does not hide the difference.
        let delivered = within(&case.traffic(server).deliveries, waiting, |it| it.at).iter();
        let held =
            trial.held_by.iter().flat_map(|&it| case.facts.faults[it as usize].hits_on(server));
        let arrivals =
            delivered.map(|it| (it.at, it.about)).chain(held.map(|it| (it.at, it.about)));
        let arrived = arrivals
            .filter(|&(at, about)| waiting.contains(at) && case.concerns(server, about, waiter));
        let arrived = arrived.map(|(at, _)| at).min().unwrap_or(ended);
        let held_up = case
            .allowed(server)
            .find(&[Kind::Slow], waiting)
            .filter(|it| it.cause != Cause::BusyMachine);
        let free = held_up.map_or(arrived, |it| it.during.to.clamp(arrived, waiting.to));
        Some(Measure {
            wake,
            delay: waiting.to - free,
            round_trip: (wake.claim.request.closed.at - ended).max(0),
            was_held_up: held_up.is_some(),
        })
    };
    trial.waiters.iter().filter_map(of_waiter).max_by_key(|measure| measure.delay)
}
