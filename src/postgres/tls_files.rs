//! The PEM files that a connection string names.

#[cfg(feature = "tls")]
use crate::OptionError;

#[derive(Default, PartialEq)]
pub(super) struct TlsFiles {
    pub authorities: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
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
