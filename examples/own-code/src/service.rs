//! An axum service that does without the `idemkeys` engine, and has SQL of its own. It refuses a
//! duplicate of a running request, and stores every response, even the 500 of a failed handler.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Response, StatusCode, Uri};
use axum::response::IntoResponse;
use idemkeys::{BoxError, BoxFuture};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row};

use crate::Connector;

pub const SCHEMA: &str = include_str!("schema.sql");

const CLAIM: &str = "
    INSERT INTO requests AS old (caller, key, request, locked_until, expires_at)
    VALUES ($1, $2, sha256($3), now() + make_interval(secs => $4), now() + make_interval(secs => $5))
    ON CONFLICT (caller, key) DO UPDATE
    SET request = excluded.request, attempt = excluded.attempt, status = NULL,
        locked_until = excluded.locked_until, expires_at = excluded.expires_at
    WHERE old.expires_at <= now()
       OR old.status IS NULL AND old.request = excluded.request AND old.locked_until <= now()
    RETURNING attempt::text";

const READ: &str = "
    SELECT request = sha256($3), status, header_names, header_values, body
    FROM requests WHERE caller = $1 AND key = $2";

pub const SAVE: &str = "
    UPDATE requests SET status = $4, header_names = $5, header_values = $6, body = $7
    WHERE caller = $1 AND key = $2 AND attempt = $3::uuid";

const STATEMENT_DEADLINE: Duration = Duration::from_secs(2);

/// The work itself, given the request's headers.
pub type Work =
    dyn Fn(&HeaderMap) -> BoxFuture<'static, Result<Response<Bytes>, BoxError>> + Send + Sync;

pub struct Orders {
    pub connector: Connector,
    pub config: Config,
    pub lease: Duration,
    pub ttl: Duration,
    pub work: Box<Work>,
    /// [`SAVE`], but for the test that puts a bug in it.
    pub save: String,
    pub idle: Mutex<Vec<Client>>,
}

impl Orders {
    pub fn into_router(self) -> Router {
        Router::new().fallback(serve).with_state(Arc::new(self))
    }

    async fn once(
        &self,
        uri: Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, BoxError> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let (Some(caller), Some(key)) = (text("x-scope"), text("idempotency-key")) else {
            return Ok(self.run(&headers).await);
        };
        let request = [format!("{uri} ").as_bytes(), &body].concat();
        let (lease, ttl) = (self.lease.as_secs_f64(), self.ttl.as_secs_f64());
        let id: [Parameter; 2] = [(&caller, Type::TEXT), (&key, Type::TEXT)];
        let claim: [Parameter; 3] =
            [(&request, Type::BYTEA), (&lease, Type::FLOAT8), (&ttl, Type::FLOAT8)];
        let Some(claimed) = self.query(CLAIM, &[&id[..], &claim].concat()).await? else {
            let record = self.query(READ, &[&id[..], &claim[..1]].concat()).await?;
            return from_record(&record.ok_or("the record has gone")?);
        };

        let response = self.run(&headers).await;
        let (attempt, status): (&str, i32) = (claimed.get(0), response.status().as_u16().into());
        let each = response.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let (names, values): (Vec<_>, Vec<_>) = each.unzip();
        let saved: [Parameter; 5] = [
            (&attempt, Type::TEXT),
            (&status, Type::INT4),
            (&names, Type::TEXT_ARRAY),
            (&values, Type::BYTEA_ARRAY),
            (&&response.body()[..], Type::BYTEA),
        ];
        // The work is done, so its client hears of it even if this fails.
        _ = self.query(&self.save, &[&id[..], &saved].concat()).await;
        Ok(response)
    }

    async fn run(&self, headers: &HeaderMap) -> Response<Bytes> {
        (self.work)(headers).await.unwrap_or_else(|_| bare(StatusCode::INTERNAL_SERVER_ERROR))
    }

    /// A connection goes back to the pool only after it has worked.
    async fn query(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Option<Row>, BoxError> {
        let query = async {
            let client = self.client().await?;
            let row = client.query_typed(sql, parameters).await?.pop();
            self.idle.lock().unwrap().push(client);
            Ok(row)
        };
        tokio::time::timeout(STATEMENT_DEADLINE, query).await?
    }

    async fn client(&self) -> Result<Client, BoxError> {
        let open =
            std::iter::from_fn(|| self.idle.lock().unwrap().pop()).find(|it| !it.is_closed());
        if let Some(client) = open {
            return Ok(client);
        }
        let (client, connection) =
            self.config.connect_raw(self.connector.connect().await?, NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }
}

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

async fn serve(
    State(orders): State<Arc<Orders>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    // In a task of its own, so that a client which hangs up does not stop the save.
    match tokio::spawn(async move { orders.once(uri, headers, body).await }).await {
        Ok(Ok(response)) => response.map(Body::from),
        _ => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

fn from_record(record: &Row) -> Result<Response<Bytes>, BoxError> {
    let (is_same_request, status): (bool, Option<i32>) = (record.get(0), record.get(1));
    let status = match status {
        _ if !is_same_request => return Ok(bare(StatusCode::UNPROCESSABLE_ENTITY)),
        None => return Ok(bare(StatusCode::CONFLICT)),
        Some(status) => u16::try_from(status)?,
    };
    let (names, values, body): (Vec<&str>, Vec<&[u8]>, Vec<u8>) =
        (record.get(2), record.get(3), record.get(4));
    let head = Response::builder().status(status).header("idempotent-replayed", "true");
    let head =
        names.into_iter().zip(values).fold(head, |head, (name, value)| head.header(name, value));
    Ok(head.body(body.into())?)
}

fn bare(status: StatusCode) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = status;
    response
}
