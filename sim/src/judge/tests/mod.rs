//! For each rule, histories that break it and near misses that do not. `story` has the notation.

mod answers;
mod claims;
mod deadlines;
mod layout;
mod load;
mod mismatches;
mod orders;
mod polls;
mod replays;
mod robustness;
mod story;
mod survival;
mod verdicts;
mod waiting;
