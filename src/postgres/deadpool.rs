//! A `deadpool_postgres` pool as a [`Pool`].

use deadpool_postgres::{Object, PoolError};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, Statement};

use super::failure::plain;
use super::{Pool, Pooled};
use crate::{BoxError, BoxFuture};

impl Pool for deadpool_postgres::Pool {
    fn get(&self) -> BoxFuture<'_, Result<Box<dyn Pooled + '_>, BoxError>> {
        Box::pin(async {
            match deadpool_postgres::Pool::get(self).await {
                Ok(object) => Ok(Box::new(object) as Box<dyn Pooled>),
                Err(PoolError::Backend(error)) => Err(plain(error)),
                Err(error) => Err(error.into()),
            }
        })
    }
}

impl Pooled for Object {
    fn client(&self) -> &Client {
        self
    }

    fn prepare<'a>(
        &'a self,
        text: &'a str,
        types: &'a [Type],
    ) -> BoxFuture<'a, Result<Option<Statement>, Error>> {
        Box::pin(async { self.prepare_typed_cached(text, types).await.map(Some) })
    }

    fn discard(self: Box<Self>) {
        drop(Object::take(*self));
    }
}
