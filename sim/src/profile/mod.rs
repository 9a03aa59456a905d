//! A subject's profile: how to start its server, and which lawful choices its library made.

mod behaviour;
mod hosting;
mod key_shape;
mod known;
mod load;
mod statuses;
#[cfg(test)]
mod tests;
mod trade_offs;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use behaviour::{
    All, Behaviour, Bodies, Fingerprint, FreedBy, InFlight, KeySyntax, LastTry, Listens, OnThrow,
    PathRole, Reconnects, ReplayedHeaders, StaleHolderGets, TtlFrom,
};
pub use hosting::{ControlCommands, FleetChoices, INSTANCE, Instance, Network, PORT};
pub use key_shape::KeyShape;
pub use known::{Known, KnownFailure};
pub use load::LoadLimits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use statuses::Statuses;
pub use trade_offs::TradeOff;

use crate::source::{FileError, Source, with_nearest_name};
use crate::terms::{Database, Method, Notifier, Pair, Size, named, shell_words};

/// No gap, deadline or grain in a profile may be longer: scenarios have to outwait them.
const MAX_DURATION: Duration = Duration::from_secs(600);

named! {
    /// Whose format the stored records have.
    pub enum Layout {
        /// The protocol's. The harness creates the table, and fleets can mix.
        Spec = "spec",
        /// The subject's own. It creates what it needs.
        Own = "own",
    }
}

/// The contents of `idemlab.toml`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// What reports call the subject. The name of the profile's folder if left out.
    #[serde(default)]
    pub name: String,
    /// The program that starts one server, and its arguments.
    pub command: Vec<String>,
    /// The stores that it supports.
    #[serde(default = "every_store")]
    pub stores: Vec<Database>,
    /// The host and port of its external store, for the harness to put a relay in front of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store_address: Option<String>,
    /// The notifiers that it supports.
    #[serde(default = "every_notifier")]
    pub notifiers: Vec<Notifier>,
    /// Whether only `postgres+postgres` and `valkey+valkey` exist.
    #[serde(default)]
    pub notifier_follows_store: bool,
    /// Whose format the stored records have.
    #[serde(default = "spec_layout")]
    pub layout: Layout,
    /// The lawful choices that the library made.
    #[serde(default)]
    pub behaviour: Behaviour,
    /// What it promises under load and in outages.
    #[serde(default)]
    pub load: LoadLimits,
    /// Rules that it is known to break and scenarios that it is known to fail, each with the reason.
    #[serde(default)]
    pub known: Known,
    /// Commands that take the place of signals, as for a server in a container.
    #[serde(default)]
    pub control: ControlCommands,
    /// The addresses by which the harness and a server reach each other.
    #[serde(default)]
    pub network: Network,
    /// What the harness may do to spend less time on starting servers.
    #[serde(default)]
    pub fleet: FleetChoices,
    /// The server's working directory, where relative paths start.
    #[serde(skip)]
    pub folder: PathBuf,
    /// Whether this is the reference, with its controls and its reports.
    #[serde(skip)]
    pub is_reference: bool,
    /// Whether it renews leases in just the scenarios that ask for it, as the library's engine can.
    #[serde(skip)]
    pub renews_on_request: bool,
}

fn every_store() -> Vec<Database> {
    Database::BUILT_IN.to_vec()
}

fn every_notifier() -> Vec<Notifier> {
    Notifier::ALL.to_vec()
}

fn spec_layout() -> Layout {
    Layout::Spec
}

/// A URL is not: it may hold a password, which the harness has no use for.
fn is_host_and_port(address: &str) -> bool {
    let authority = address.parse::<http::uri::Authority>();
    !address.contains('@')
        && authority.is_ok_and(|it| !it.host().is_empty() && it.port_u16().is_some_and(|it| it > 0))
}

impl Profile {
    /// A subject that follows the protocol's defaults, and is started by `command`.
    pub fn new(name: &str, command: Vec<String>) -> Self {
        Self {
            name: name.to_owned(),
            command,
            stores: every_store(),
            store_address: None,
            notifiers: every_notifier(),
            notifier_follows_store: false,
            layout: Layout::Spec,
            behaviour: Behaviour::default(),
            load: LoadLimits::default(),
            known: Known::default(),
            control: ControlCommands::default(),
            network: Network::default(),
            fleet: FleetChoices::default(),
            folder: PathBuf::from("."),
            is_reference: false,
            renews_on_request: false,
        }
    }

    /// The reference. A live one is started by `command`; a simulated one needs none.
    pub fn reference(command: Vec<String>) -> Self {
        let behaviour = Behaviour {
            exactly_once: true,
            methods: Method::ALL.to_vec(),
            // Twice the library's own limit, so that its refusals are tested.
            largest_body: Size(2 << 20),
            ..Behaviour::default().strict()
        };
        let load = LoadLimits::STRICT;
        let plain = Self::new("reference", command);
        Self { is_reference: true, renews_on_request: true, behaviour, load, ..plain }
    }

    /// Reads and checks a profile.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        let source = Source::read(path)?;
        let keys: toml::Table = source.parse()?;
        if keys.contains_key("url") && !keys.contains_key("command") {
            let command = shell_words(["idemlab", "service", "--profile", &source.name]);
            let problem = format!("this describes a running service; check it with `{command}`");
            return Err(source.error_at_key("url", problem));
        }
        let mut profile: Self = source.parse()?;
        profile.check().map_err(|(key, problem)| source.error_at_key(key, problem))?;
        profile.behaviour = profile.behaviour.with_implications();
        let file = std::path::absolute(path).map_err(|error| source.error(error))?;
        profile.folder = file.parent().unwrap_or(&file).to_owned();
        if profile.name.is_empty() {
            let folder = profile.folder.file_name().unwrap_or("subject".as_ref());
            profile.name = folder.to_string_lossy().into_owned();
        }
        Ok(profile)
    }

    /// This profile, with the keys that the TOML in `text` sets.
    pub fn amended(&self, text: &str) -> Result<Self, FileError> {
        let source = Source { name: "the profile".to_owned(), text: text.to_owned() };
        let mut table = toml::Table::try_from(self).map_err(|error| source.error(error))?;
        for (key, value) in source.parse::<toml::Table>()? {
            match (table.get_mut(&key), value) {
                (Some(toml::Value::Table(old)), toml::Value::Table(new)) => old.extend(new),
                (_, value) => _ = table.insert(key, value),
            }
        }
        let profile: Self = table.try_into().map_err(|error: toml::de::Error| {
            source.error(with_nearest_name(&error.to_string()))
        })?;
        profile.check().map_err(|(key, problem)| source.error_at_key(key, problem))?;
        let behaviour = profile.behaviour.with_implications();
        Ok(Self { renews_on_request: self.renews_on_request, behaviour, ..profile })
    }

    /// What the subject is held to while it commits work with its record.
    pub fn in_transactions(&self) -> Self {
        let mut profile = self.clone();
        let behaviour = &mut profile.behaviour;
        behaviour.on_throw = behaviour.on_throw_in_transaction;
        // Its own response would tell of work that was rolled back.
        behaviour.stale_holder_gets = StaleHolderGets::Any;
        // `BEGIN`, the work, the record and `COMMIT`.
        behaviour.calls_per_operation = behaviour.calls_per_operation.max(4);
        // These limits are the library's, and the connections for work are the application's.
        let LoadLimits { max_requests, sheds_above, .. } = self.load;
        profile.load = LoadLimits { max_requests, sheds_above, ..LoadLimits::default() };
        profile
    }

    /// Whether the subject can run on `pair`.
    pub fn supports(&self, pair: Pair) -> bool {
        // A lock wakes its own waiters, and so does whatever comes with an external store.
        let has_notifier = if pair.store == Database::External || self.behaviour.holds_a_lock() {
            pair.notifier == Notifier::None
        } else {
            self.notifiers.contains(&pair.notifier)
                && (!self.notifier_follows_store || pair.notifier.database() == Some(pair.store))
        };
        self.stores.contains(&pair.store) && has_notifier
    }

    /// Whether its records are the protocol's in every state, so that others can read and share them.
    pub fn has_shared_records(&self) -> bool {
        self.layout == Layout::Spec
            && self.behaviour.keeps_running_records()
            && self.behaviour.expires
            && self.stores != [Database::External]
    }

    /// Finds a value that parses but cannot be meant, and names its key.
    fn check(&self) -> Result<(), (&'static str, String)> {
        let (behaviour, load) = (&self.behaviour, &self.load);
        let refuse = |key: &'static str, problem: &str| Err((key, format!("`{key}` {problem}")));
        if self.command.first().is_none_or(String::is_empty) {
            return refuse("command", "must name a program, as in [\"node\", \"server.mjs\"]");
        }
        if let Some((key, problem)) = self.control.flaw().or_else(|| self.network.flaw()) {
            return refuse(key, problem);
        }
        if !Pair::with_external().any(|pair| self.supports(pair)) {
            let key = if self.stores.is_empty() { "stores" } else { "notifiers" };
            return refuse(key, "leaves no pair of store and notifier to run on");
        }
        if let Some(address) = &self.store_address {
            if !self.stores.contains(&Database::External) {
                return refuse("store_address", "is only for `stores = [\"external\"]`");
            }
            if !is_host_and_port(address) {
                return refuse(
                    "store_address",
                    "must be a host and a port, as in \"127.0.0.1:3306\"",
                );
            }
        }
        if behaviour.holds_a_lock() && behaviour.renews {
            return refuse(
                "renews",
                "cannot be true with `freed_by = \"connection\"`: a lock has no lease",
            );
        }
        if behaviour.freed_by == FreedBy::Ttl && !behaviour.expires {
            return refuse("freed_by", "cannot be \"ttl\" where keys never expire; use \"never\"");
        }
        if behaviour.keeps.is_some() && behaviour.releases.is_some() {
            return refuse("keeps", "and `releases` say the same thing in two ways; give only one");
        }
        if behaviour.on_throw == OnThrow::Store && behaviour.frees(500) {
            return refuse(
                "on_throw",
                "cannot be \"store\" where a 500 frees the key; use \"release\"",
            );
        }
        if behaviour.on_throw_in_transaction == OnThrow::Store {
            return refuse("on_throw_in_transaction", "must be \"release\" or \"hold\"");
        }
        let statuses = [
            ("conflict_status", behaviour.conflict_status),
            ("mismatch_status", behaviour.mismatch_status),
        ];
        if let Some((key, _)) = statuses.iter().find(|(_, status)| !(200..600).contains(status)) {
            return refuse(key, "must be a status from 200 to 599");
        }
        if let Some(rule) = self.known.rule_with_a_table() {
            return refuse(rule.name(), "takes a reason in quotes; only a scenario takes a table");
        }
        if !behaviour.methods.contains(&Method::Post) {
            return refuse("methods", "must include \"POST\", as the subject contract has it");
        }
        if behaviour.largest_body < Size::CONTRACT_BODY {
            return refuse(
                "largest_body",
                "must be at least 256 KiB, as the subject contract has it",
            );
        }
        if behaviour.calls_per_operation == 0 {
            return refuse("calls_per_operation", "must be at least 1");
        }
        if load.max_requests < LoadLimits::CONTRACT_REQUESTS {
            return refuse("max_requests", "must be at least 64, as the subject contract has it");
        }
        if load.max_connections == Some(0) {
            return refuse("max_connections", "must be at least 1");
        }
        if load.min_goodput.is_some_and(|percent| !(1..=100).contains(&percent)) {
            return refuse("min_goodput", "must be a percentage from 1 to 100");
        }
        let durations = [
            ("clock_grain", Some(behaviour.clock_grain)),
            ("max_clock_skew", behaviour.max_clock_skew),
            ("store_deadline", behaviour.store_deadline),
            ("max_poll", Some(behaviour.max_poll)),
            ("relisten_within", behaviour.relisten_within),
            ("store_back_off", behaviour.store_back_off),
            ("store_patience", Some(behaviour.store_patience)),
            ("first_poll", behaviour.first_poll),
            ("resumes_within", load.resumes_within),
            ("saves_within", load.saves_within),
            ("frees_within", load.frees_within),
            ("refuses_within", load.refuses_within),
            ("isolates_keys_within", load.isolates_keys_within),
        ];
        let is_odd = |duration: Duration| duration.is_zero() || duration > MAX_DURATION;
        match durations.iter().find(|(_, duration)| duration.is_some_and(is_odd)) {
            Some((key, _)) => refuse(key, "must be above zero, and 10 minutes at most"),
            None => Ok(()),
        }
    }
}
