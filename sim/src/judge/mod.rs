//! Holds a history to every rule. It is pure, and shares no logic with the engine.

mod verdict;

pub use verdict::{Judgement, NotifierState, Situation, Verdict, Violation};
