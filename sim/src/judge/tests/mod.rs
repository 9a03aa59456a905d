//! For each rule, histories that break it and near misses that do not. `story` has the notation.

mod answers;
mod claims;
mod deadlines;
mod layout;
mod load;
mod robustness;
mod story;
mod verdicts;
mod waiting;
