//! The application's work, in a run that has it written in the transaction of its record.

use std::time::Duration;

use http::HeaderValue;
use idemkeys::BoxError;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, NoTls, Transaction};

use super::Backends;

/// As long as a store call may take.
const DEADLINE: Duration = Duration::from_secs(5);

/// The application's connection for one request's work. Dropping it rolls back what is open.
pub struct Work<'a> {
    backends: &'a Backends,
    connection: Option<(Client, AbortHandle)>,
}

impl<'a> Work<'a> {
    /// It connects only when it writes.
    pub fn new(backends: &'a Backends) -> Self {
        Self { backends, connection: None }
    }

    /// Begins a transaction, and writes the row of the request with this `x-request-id`.
    pub async fn write(&mut self, request_id: &HeaderValue) -> Result<Transaction<'_>, BoxError> {
        let Self { backends, connection: slot } = self;
        let (config, request) = (&backends.config, request_id.to_str()?.parse::<i64>()?);
        let write = async move {
            let stream = backends.dial(&config.postgres_url, 5432).await?;
            let (client, connection) =
                config.postgres_url.parse::<Config>()?.connect_raw(stream, NoTls).await?;
            let (client, _) = slot.insert((client, tokio::spawn(connection).abort_handle()));
            let transaction = client.transaction().await?;
            let table = config.work_table.replace('"', "\"\"");
            let insert = format!("INSERT INTO \"{table}\" (request) VALUES ($1)");
            transaction.query_typed(&insert, &[(&request, Type::INT8)]).await?;
            Ok(transaction)
        };
        timeout(DEADLINE, write).await?
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        if let Some((_, driver)) = &self.connection {
            driver.abort();
        }
    }
}
