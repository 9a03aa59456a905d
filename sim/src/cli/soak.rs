//! `idemlab soak`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::interrupt::catch_panic;
use super::lab::{Servers, shown, subjects};
use super::{Error, Output, shell_words};
use crate::live::{Case, Lab};
use crate::profile::Profile;
use crate::report::Report;
use crate::search::generate_soak;
use crate::terms::{Database, Notifier, Pair, duration};

/// The whole history stays in memory until it is judged.
const LONGEST: Duration = Duration::from_secs(60 * 60);

const EXAMPLES: &str = "\
Examples:
  idemlab soak
  idemlab soak --for 30m --store valkey --seed 2
  idemlab soak --profile idemlab.toml";

/// Run a subject on real databases for a long time, under random faults, and look for leaks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A subject's idemlab.toml, or `reference` [default: reference]
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// How long, up to an hour
    #[arg(long = "for", value_name = "DURATION", default_value = "10m", value_parser = length)]
    length: Duration,
    /// What the requests and kills are drawn from
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// The store [default: postgres, if the subject supports it]
    #[arg(long)]
    store: Option<Database>,
    /// The notifier [default: valkey, if the subject supports it]
    #[arg(long)]
    notifier: Option<Notifier>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    servers: Servers,
}

fn length(text: &str) -> Result<Duration, String> {
    let length = duration::parse(text)?;
    let is_allowed = (Duration::from_secs(5)..=LONGEST).contains(&length);
    is_allowed.then_some(length).ok_or_else(|| "the limits are 5 seconds and an hour".to_owned())
}

pub fn run(args: Args) -> Result<ExitCode, Error> {
    let fleet = subjects(args.profile.as_slice(), None)?;
    let (pair, output) = (args.pair(&fleet[0])?, &args.output);
    let mut scenario = generate_soak(args.seed, pair, args.length);
    output.prepare()?;
    args.servers.until_interrupted(|options| {
        let lab = Lab::open(options, &[pair])?;
        scenario.steps.retain(|step| lab.can_play(step, &fleet, pair));
        if let Some(reason) = lab.obstacle(&scenario, &fleet, pair) {
            return Err(format!("the soak cannot run: {reason}").into());
        }
        lab.check(&fleet[0], pair, std::slice::from_ref(&scenario))?;
        let mut report = Report::new("soak");
        report.add_trade_offs(&fleet[0]);
        let case = Case { scenario, fleet: fleet.into(), pair, rerun: args.command(pair) };
        lab.versions().iter().for_each(|version| report.note(version.clone()));
        let bar = output.progress(args.length.as_secs());
        let ended = catch_panic(|| Ok(lab.soak(&case, args.length, &mut report, || bar.inc(1))?));
        bar.finish_and_clear();
        let closed = lab.close();
        let status = output.deliver_what_ran(&mut report, ended)?;
        Ok(closed.map(|()| status)?)
    })
}

impl Args {
    /// Of the pairs that the flags and `profile` leave, the one nearest to the defaults.
    fn pair(&self, profile: &Profile) -> Result<Pair, String> {
        let is_left = |pair: &Pair| {
            self.store.is_none_or(|store| store == pair.store)
                && self.notifier.is_none_or(|notifier| notifier == pair.notifier)
                && profile.supports(*pair)
        };
        let distance = |Pair { store, notifier }: &Pair| {
            (
                *store != Database::Postgres,
                *notifier != Notifier::Valkey,
                *notifier == Notifier::None,
            )
        };
        Pair::with_external().filter(is_left).min_by_key(distance).ok_or_else(|| {
            format!("`{}` does not support that store and notifier; see its profile", profile.name)
        })
    }

    fn command(&self, pair: Pair) -> String {
        let flags = [
            ("--profile", self.profile.as_deref().map(shown)),
            ("--for", Some(duration::spell(self.length))),
            ("--seed", Some(self.seed.to_string())),
            ("--store", Some(pair.store.to_string())),
            ("--notifier", Some(pair.notifier.to_string())),
        ];
        let flags = Vec::from_iter(flags.into_iter().chain(self.servers.flags()));
        let given = flags.iter().filter_map(|(flag, value)| Some([*flag, value.as_ref()?]));
        shell_words(["idemlab", "soak"].into_iter().chain(given.flatten()))
    }
}
