//! The flags that several commands share.

use std::num::NonZeroUsize;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::search::{Placeable, Pool};
use crate::terms::{Database, Notifier, Pair};

const MAX_JOBS: usize = 1_024;

/// Lets a flag take a value that `named!` declares, with its names in help and completions.
macro_rules! flag_values {
    ($($type:ty),+) => {$(
        impl ValueEnum for $type {
            fn value_variants<'a>() -> &'a [Self] {
                Self::ALL
            }

            fn to_possible_value(&self) -> Option<PossibleValue> {
                Some(PossibleValue::new(self.name()))
            }
        }
    )+};
}
flag_values!(Database, Notifier, Placeable);
flag_values!(crate::service::Check);

#[derive(clap::Args)]
pub struct Pairs {
    /// Only this store
    #[arg(long, value_delimiter = ',')]
    pub store: Vec<Database>,
    /// Only this notifier
    #[arg(long, value_delimiter = ',')]
    pub notifier: Vec<Notifier>,
}

impl Pairs {
    pub fn selected(&self) -> Vec<Pair> {
        let is_selected = |pair: &Pair| {
            (self.store.is_empty() || self.store.contains(&pair.store))
                && (self.notifier.is_empty() || self.notifier.contains(&pair.notifier))
        };
        Pair::with_external().filter(is_selected).collect()
    }
}

#[derive(clap::Args)]
pub struct Pace {
    /// How many runs at once
    #[arg(long, short, value_name = "N", value_parser = jobs)]
    pub jobs: Option<NonZeroUsize>,
    /// Stop at the first failure
    #[arg(long)]
    pub fail_fast: bool,
}

pub fn jobs(text: &str) -> Result<NonZeroUsize, String> {
    let jobs = text.parse().ok().filter(|jobs: &NonZeroUsize| jobs.get() <= MAX_JOBS);
    jobs.ok_or_else(|| format!("expected a number from 1 to {MAX_JOBS}"))
}

impl Pace {
    /// Threads for simulated runs: one for each core, unless `--jobs` says otherwise.
    pub fn pool<'a>(&self, on_progress: &'a (dyn Fn() + Sync)) -> Pool<'a> {
        let jobs = self.jobs.unwrap_or(Pool::default().jobs);
        Pool { jobs, fail_fast: self.fail_fast, on_progress, ..Pool::default() }
    }
}
