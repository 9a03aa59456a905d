//! Client settings for rustls. Every one of them verifies the server's certificate and name.

use std::sync::{Arc, LazyLock};

use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

/// Trusts the operating system's authorities, which are read once.
pub(crate) fn system() -> Arc<ClientConfig> {
    static CONFIG: LazyLock<Arc<ClientConfig>> =
        LazyLock::new(|| Arc::new(trusting(system_roots()).with_no_client_auth()));
    Arc::clone(&CONFIG)
}

pub(crate) fn system_roots() -> RootCertStore {
    let found = rustls_native_certs::load_native_certs();
    for error in found.errors {
        tracing::warn!(%error, "cannot read some of the system's certificate authorities");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
}

pub(crate) fn trusting(roots: RootCertStore) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    // Left to choose, rustls panics in a program that links two providers and installs neither.
    #[allow(
        deprecated,
        reason = "ring builds anywhere, and a program can install another provider"
    )]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    ClientConfig::builder_with_provider(CryptoProvider::get_default().map_or_else(ring, Arc::clone))
        .with_safe_default_protocol_versions()
        .expect("the provider supports TLS 1.2 or 1.3")
        .with_root_certificates(roots)
}
