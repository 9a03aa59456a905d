//! A Postgres that speaks the real wire protocol and runs no SQL.
//!
//! It knows the library's statements by their text, does in Rust what each does, and refuses any
//! other. The texts are its own copies, in `sql/`, so a change to the library's SQL stops the
//! simulation until the model here has been brought in line. Differential tests hold the model to
//! a real server.
//!
//! Every statement is atomic and commits at once. There are no transactions, row locks or races
//! inside a statement: those are tested on real Postgres. Parameters must be binary and not NULL,
//! and no notices are sent.

mod batches;
mod database;
mod jsonb;
mod session;
mod statement;
mod table;
mod values;

use std::cell::RefCell;
use std::rc::Rc;

use tokio::io::{AsyncRead, AsyncWrite};

use self::database::Database;
use self::session::PostgresSession;
use super::switchboard::Switchboard;

/// A simulated Postgres server. Clones share it.
///
/// Its clock is that of the one runtime on which all its connections must be served.
#[derive(Clone, Debug)]
pub struct Server {
    switchboard: Rc<Switchboard>,
    database: Rc<RefCell<Database>>,
}

impl Server {
    /// A running server with an empty table of keys by this name.
    pub fn new(table: &str) -> Self {
        Self {
            switchboard: Rc::default(),
            database: Rc::new(RefCell::new(Database::with_table(table))),
        }
    }

    /// Serves one connection to its end. A stopped server drops it at once.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        if let Some(line) = self.switchboard.connect() {
            let session = PostgresSession::new(&line, &self.database);
            line.serve(session, stream).await;
        }
    }

    /// Ends every session with `FATAL` 57P01, as a fast shutdown does.
    pub fn stop(&self) {
        self.switchboard.stop();
    }

    /// Takes connections again, with the data as it was.
    pub fn start(&self) {
        self.switchboard.start();
    }

    /// Takes or gives up an exclusive lock on the tables. Statements wait for it, or to be cancelled.
    pub fn set_locked(&self, is_locked: bool) {
        self.database.borrow_mut().is_locked = is_locked;
        self.switchboard.wake_all();
    }

    /// Keeps a copy of the rows, as a replica that gets no more writes does.
    pub fn detach_replica(&self) {
        self.database.borrow_mut().keep_copy();
    }

    /// Goes back to that copy.
    pub fn promote_replica(&self) {
        self.database.borrow_mut().go_back_to_copy();
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.switchboard.connections()
    }
}

/// Why a statement failed.
#[derive(Debug)]
struct SqlError {
    code: &'static str,
    message: String,
}

impl SqlError {
    fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// For what real Postgres would do and this one does not.
    fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new("0A000", format!("the simulated Postgres refuses {what}"))
    }
}
