//! For each rule, histories that break it and near misses that do not. `story` has the notation.

mod answers;
mod claims;
mod layout;
mod robustness;
mod story;
mod verdicts;
mod waiting;
