//! Reads a connection string. `tokio-postgres` does the work, less libpq's TLS options in a URL,
//! which it does not know. No error repeats text that could be part of a password.

use std::error::Error;

use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use crate::OptionError;

/// The PEM files that a URL names.
#[derive(Default, PartialEq)]
pub(super) struct TlsFiles {
    authorities: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

pub(super) fn parse(text: &str) -> Result<(Config, TlsFiles), OptionError> {
    let text = text.trim();
    if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
        return Ok((text.parse().map_err(|error| unreadable(&error, false))?, TlsFiles::default()));
    }
    // A password may hold a `?`, so the query is looked for after it.
    let (credentials, place) = text.split_at(text.find('@').unwrap_or(0));
    // `tokio-postgres` would take the rest of a query for a host's name, which errors then show.
    let ends_in_query = credentials.split_once('?').is_some_and(|(_, rest)| rest.contains('='));
    if ends_in_query || place.matches('@').count() > 1 {
        return Err(OptionError::new(
            "url",
            "has an `@` that may not end the credentials; in a name, password or option, write `@` as %40 and `?` as %3F",
        ));
    }
    let (place, query) = place.split_once('?').unwrap_or((place, ""));

    let (mut files, mut mode, mut others) = (TlsFiles::default(), None, Vec::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
        match (name, value.as_str()) {
            ("sslmode", "verify-ca" | "verify-full") | ("sslrootcert", "system") => {
                mode = Some(SslMode::Require)
            }
            ("sslmode", "allow") => mode = Some(SslMode::Prefer),
            ("sslrootcert", _) => files.authorities = Some(value),
            ("sslcert", _) => files.certificate = Some(value),
            ("sslkey", _) => files.key = Some(value),
            _ => others.push(pair),
        }
    }
    let rest = format!("{credentials}{place}?{}", others.join("&"));
    let mut config: Config =
        rest.parse().map_err(|error| unreadable(&error, !query.contains("password=")))?;
    if let Some(mode) = mode {
        config.ssl_mode(mode);
    }
    Ok((config, files))
}

/// A badly quoted password reads as an unknown option, so only some causes are safe to repeat.
fn unreadable(error: &tokio_postgres::Error, may_quote: bool) -> OptionError {
    match error.source().map(ToString::to_string) {
        Some(cause) if may_quote || cause.starts_with("invalid value for option") => {
            OptionError::new("url", format!("cannot be read: {cause}"))
        }
        _ => OptionError::new(
            "url",
            "is neither a postgres:// URL nor `name=value` pairs, or has an unknown option or a badly quoted value",
        ),
    }
}

#[cfg(feature = "tls")]
impl TlsFiles {
    /// Reads the files, if there are any.
    pub fn load(self) -> Result<Option<rustls::ClientConfig>, OptionError> {
        use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

        use crate::link::tls;

        fn unusable(
            option: &'static str,
            path: &str,
            cause: impl std::fmt::Display,
        ) -> OptionError {
            OptionError::new(option, format!("names {path}, which cannot be used: {cause}"))
        }
        fn certificates(
            option: &'static str,
            path: &str,
        ) -> Result<Vec<CertificateDer<'static>>, OptionError> {
            match CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            {
                Ok(found) if found.is_empty() => {
                    Err(unusable(option, path, "it holds no PEM certificate"))
                }
                read => read.map_err(|error| unusable(option, path, error)),
            }
        }

        if self == Self::default() {
            return Ok(None);
        }
        let mut roots = rustls::RootCertStore::empty();
        match &self.authorities {
            Some(path) => certificates("sslrootcert", path)?
                .into_iter()
                .try_for_each(|authority| roots.add(authority))
                .map_err(|error| unusable("sslrootcert", path, error))?,
            None => roots = tls::system_roots(),
        }
        let builder = tls::trusting(roots);
        match (&self.certificate, &self.key) {
            (None, None) => Ok(Some(builder.with_no_client_auth())),
            (Some(certificate), Some(path)) => {
                let key = PrivateKeyDer::from_pem_file(path).map_err(|_| {
                    unusable("sslkey", path, "it is not a readable, unencrypted PEM key")
                })?;
                let config =
                    builder.with_client_auth_cert(certificates("sslcert", certificate)?, key);
                config.map(Some).map_err(|error| unusable("sslkey", path, error))
            }
            _ => Err(OptionError::new("sslcert", "and `sslkey` must be given together")),
        }
    }
}
