//! The choice between the model of Postgres and a real one, and what the two have in common.
#![cfg_attr(not(feature = "real-postgres"), allow(unused, reason = "only the model is left"))]

use std::io;
use std::time::Duration;

use tokio::io::DuplexStream;

#[cfg(feature = "real-postgres")]
use super::real_postgres::{self, RealPostgres};
use super::{Breakdown, DEFAULT_TICK, SHARED_NAME, postgres};
use crate::history::{RequestId, WorldKind};
use crate::profile::Layout;
use crate::scenario::Scenario;
use crate::subject::{Config, replica, tables};
use crate::terms::Database;

/// Which Postgres is behind the simulated network.
#[derive(Clone, Default)]
pub enum Postgres {
    /// The model, which needs no database and knows only the library's statements.
    #[default]
    Model,
    /// A real one, which runs any SQL.
    #[cfg(feature = "real-postgres")]
    Real(RealPostgres),
}

impl Postgres {
    /// Starts a real one, with no schema of the subject's.
    pub fn real() -> Result<Self, Breakdown> {
        Self::real_with("")
    }

    /// Starts a real one, which runs `schema` before each run.
    pub fn real_with(schema: &str) -> Result<Self, Breakdown> {
        #[cfg(feature = "real-postgres")]
        return RealPostgres::start(schema).map(Self::Real).map_err(|it| Breakdown(it.to_string()));
        #[cfg(not(feature = "real-postgres"))]
        Err(Breakdown("SQL of your own needs a real Postgres. Give the `idemlab` dependency `features = [\"real-postgres\"]`.".to_owned()))
    }

    /// What the SQL so far has used that the simulation does not control, in sentences.
    pub fn caveats(&self) -> Vec<String> {
        match self {
            Self::Model => Vec::new(),
            #[cfg(feature = "real-postgres")]
            Self::Real(real) => real.caveats(),
        }
    }

    /// The world that runs on it are in.
    pub fn world(&self) -> WorldKind {
        match self {
            Self::Model => WorldKind::Simulated,
            #[cfg(feature = "real-postgres")]
            Self::Real(_) => WorldKind::SimulatedOnRealPostgres,
        }
    }

    /// A server for one run.
    pub(super) fn server(
        &self,
        scenario: &Scenario,
        config: &Config,
        layout: Layout,
    ) -> Result<Server, String> {
        match self {
            #[cfg(feature = "real-postgres")]
            Self::Real(real) if config.pair.uses(Database::Postgres) => {
                Self::real_server(real, scenario, config, layout)
            }
            _ => Ok(Server::Model(postgres::Server::new(&config.table))),
        }
    }

    #[cfg(feature = "real-postgres")]
    fn real_server(
        real: &RealPostgres,
        scenario: &Scenario,
        config: &Config,
        layout: Layout,
    ) -> Result<Server, String> {
        let records = (layout == Layout::Spec).then(|| tables::create_records(&config.table));
        let work = scenario.settings.exactly_once.then(|| tables::create_work(&config.work_table));
        let tables = String::from_iter(records.into_iter().chain(work));
        let (seed, commit_time) = (scenario.seed.unwrap_or(0), commit_time(scenario));
        let server = real_postgres::Server::new(real, &tables, seed, commit_time);
        let (server, work_table) =
            (server.map_err(|it| it.to_string())?, config.work_table.clone());
        Ok(Server::Real { server, commit_time, work_table })
    }
}

/// In a third of the seeds a commit takes a whole tick, so that the next tick's statements meet it.
#[cfg(feature = "real-postgres")]
fn commit_time(scenario: &Scenario) -> Duration {
    let is_slow = scenario.seed.is_some_and(|seed| seed / 6 % 3 == 1);
    scenario.tick.filter(|_| is_slow).unwrap_or(DEFAULT_TICK)
}

/// The Postgres of one run. Clones share it.
#[derive(Clone)]
pub(super) enum Server {
    Model(postgres::Server),
    #[cfg(feature = "real-postgres")]
    Real {
        server: real_postgres::Server,
        commit_time: Duration,
        work_table: String,
    },
}

impl Server {
    pub async fn serve(&self, stream: DuplexStream) {
        match self {
            Self::Model(server) => server.serve(stream).await,
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => Box::pin(server.serve(stream)).await,
        }
    }

    pub fn stop(&self) {
        match self {
            Self::Model(server) => server.stop(),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => server.stop(),
        }
    }

    pub fn start(&self) {
        match self {
            Self::Model(server) => server.start(),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => server.start(),
        }
    }

    pub fn set_locked(&self, is_locked: bool) {
        match self {
            Self::Model(server) => server.set_locked(is_locked),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, work_table, .. } if is_locked => {
                server.lock(tables::lock_all_but(work_table));
            }
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => server.unlock(),
        }
    }

    pub fn lock_row(&self, identity: [u8; 32]) -> io::Result<()> {
        match self {
            Self::Model(_) => Err(io::Error::other("a row's lock needs a real Postgres")),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => {
                server.lock(tables::lock_row(SHARED_NAME, identity));
                Ok(())
            }
        }
    }

    pub fn set_corrupt(&self, identity: [u8; 32], is_corrupt: bool) -> io::Result<()> {
        match self {
            Self::Model(_) => Err(io::Error::other("a corrupt record needs a real Postgres")),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => {
                server.query(&tables::set_corrupt(SHARED_NAME, identity, is_corrupt)).map(drop)
            }
        }
    }

    pub async fn detach_replica(&self) -> io::Result<()> {
        match self {
            Self::Model(server) => server.detach_replica(),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => replica::detach(async |sql| server.query(sql)).await?,
        }
        Ok(())
    }

    pub async fn promote_replica(&self) -> io::Result<()> {
        match self {
            Self::Model(server) => server.promote_replica(),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => replica::promote(async |sql| server.query(sql)).await?,
        }
        Ok(())
    }

    pub fn committed_work(&self) -> io::Result<Vec<RequestId>> {
        match self {
            Self::Model(_) => Err(io::Error::other("exactly once needs a real Postgres")),
            #[cfg(feature = "real-postgres")]
            Self::Real { server, work_table, .. } => {
                let rows = server.query(&tables::read_work(work_table))?;
                Ok(rows.iter().filter_map(|request| request.parse().ok()).collect())
            }
        }
    }

    /// What a round trip that commits takes on top.
    pub fn commit_time(&self) -> Duration {
        match self {
            Self::Model(_) => Duration::ZERO,
            #[cfg(feature = "real-postgres")]
            Self::Real { commit_time, .. } => *commit_time,
        }
    }

    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Model(_) => None,
            #[cfg(feature = "real-postgres")]
            Self::Real { server, .. } => server.failure(),
        }
    }
}
