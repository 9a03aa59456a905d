//! Draws the calls that one key gets, and puts them into words.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};

use super::fresh;
use super::model::{Answer, Call, Operation};
use crate::{Claim, Fingerprint, Lifetimes, StoredResponse, Token};

/// Outlasts any run, and soon leaves the store clean again.
const LONG: Duration = Duration::from_secs(15 * 60);

pub(super) struct Script {
    state: u64,
    grain: Duration,
    renews: bool,
    /// Every claimant so far. The first byte of a token is its place here, for the report.
    claimants: Vec<(Fingerprint, Token)>,
    winner: Option<usize>,
    responses: u32,
}

impl Script {
    pub fn new(seed: u64, grain: Duration, renews: bool) -> Self {
        Self { state: seed, grain, renews, claimants: Vec::new(), winner: None, responses: 0 }
    }

    /// Lifetimes are 5 or 15 grains, so a pause can end clearly before, between or after them.
    pub fn pause(&mut self) -> Duration {
        self.grain * self.pick(&[0, 0, 0, 0, 0, 9, 9, 19])
    }

    pub fn operation(&mut self) -> Operation {
        let Some(winner) = self.winner else { return self.new_claim() };
        let anyone = self.below(self.claimants.len());
        let asker = self.pick(&[winner, winner, anyone]);
        let (fingerprint, token) = self.claimants[asker];
        match self.below(12) {
            0 | 1 => Operation::Complete(token, self.response()),
            2 => Operation::Release(token),
            3 | 4 if self.renews => Operation::Renew(token, self.lifetimes()),
            5 => Operation::Claim(fingerprint, token, self.lifetimes()),
            _ => self.new_claim(),
        }
    }

    /// Notes who won, so that most endings come from a holder.
    pub fn learn(&mut self, call: &Call) {
        if let (Operation::Claim(_, token, _), Answer::Claim(Claim::Claimed)) =
            (&call.operation, &call.answer)
        {
            self.winner = Some(token.as_bytes()[0].into());
        }
    }

    fn new_claim(&mut self) -> Operation {
        // They differ only in the last byte, which a store that cut them short would lose.
        let mut fingerprint = [0xF0; 32];
        fingerprint[31] = self.pick(b"AAAB");
        let mut token = fresh();
        token[0] = self.claimants.len() as u8;
        let (fingerprint, token) = (Fingerprint::from_bytes(fingerprint), Token::from_bytes(token));
        self.claimants.push((fingerprint, token));
        Operation::Claim(fingerprint, token, self.lifetimes())
    }

    fn lifetimes(&mut self) -> Lifetimes {
        let (short, medium) = (self.grain * 5, self.grain * 15);
        let (lease, ttl) = self.pick(&[
            (short, medium),
            (short, medium),
            (short, LONG),
            (medium, LONG),
            (LONG / 2, LONG),
        ]);
        Lifetimes { lease, ttl }
    }

    /// Each is unlike the key's others, and holds what text columns and maps tend to spoil.
    fn response(&mut self) -> StoredResponse {
        self.responses += 1;
        let mut headers = HeaderMap::new();
        headers.append("x-response", self.responses.into());
        for value in [&b"z=\"'\\"[..], b"a=\xE9\xFF\t1", b""] {
            headers.append(
                "set-cookie",
                HeaderValue::from_bytes(value).expect("these are valid values"),
            );
        }
        let (status, length) =
            self.pick(&[(204, 0), (200, 0), (201, 256), (201, 256), (404, 1), (599, 70_000)]);
        let body: Vec<u8> = (0..=u8::MAX).cycle().take(length).collect();
        let status = StatusCode::from_u16(status).expect("these are valid statuses");
        StoredResponse::new(status, &headers, body).expect("these responses can be stored")
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// `SplitMix64`, so that the kit adds no dependency to its users.
    fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = |token: &Token| token.as_bytes()[0];
        let times = |Lifetimes { lease, ttl }: &Lifetimes| format!("lease {lease:?}, ttl {ttl:?}");
        match self {
            Self::Claim(fingerprint, token, lifetimes) => {
                write!(
                    out,
                    "claim({}, token {}, {})",
                    request(fingerprint),
                    number(token),
                    times(lifetimes)
                )
            }
            Self::Complete(token, response) => {
                write!(out, "complete(token {}, {})", number(token), summary(response))
            }
            Self::Release(token) => write!(out, "release(token {})", number(token)),
            Self::Renew(token, lifetimes) => {
                write!(out, "renew(token {}, {})", number(token), times(lifetimes))
            }
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim(Claim::Claimed) => write!(out, "claimed"),
            Self::Claim(Claim::Running(fingerprint)) => {
                write!(out, "running({})", request(fingerprint))
            }
            Self::Claim(Claim::Completed(fingerprint, response)) => {
                write!(out, "completed({}, {})", request(fingerprint), summary(response))
            }
            Self::Did(did) => write!(out, "{did}"),
        }
    }
}

fn request(fingerprint: &Fingerprint) -> String {
    match fingerprint.as_bytes() {
        [same @ .., letter] if *same == [0xF0; 31] => {
            format!("fingerprint {}", letter.escape_ascii())
        }
        _ => format!("fingerprint {fingerprint}"),
    }
}

fn summary(response: &StoredResponse) -> String {
    let spoilt = response.body().iter().enumerate().any(|(place, byte)| *byte != place as u8);
    let note = if spoilt { ", altered" } else { "" };
    format!(
        "{} {} and {} bytes{note}",
        response.status().as_u16(),
        response.headers_json(),
        response.body().len()
    )
}
