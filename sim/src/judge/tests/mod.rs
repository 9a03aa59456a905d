//! For each rule, histories that break it and near misses that do not. `story` has the notation.

mod allowances;
mod answers;
mod bodies;
mod checks;
mod claims;
mod deadlines;
mod designs;
mod experiments;
mod failovers;
mod layout;
mod load;
mod masking;
mod mismatches;
mod orders;
mod overload;
mod polls;
mod replays;
mod robustness;
mod second_runs;
mod shutdowns_and_clocks;
mod story;
mod survival;
mod verdicts;
mod waiting;
mod work;
