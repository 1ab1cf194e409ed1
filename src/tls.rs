//! What the TLS client for PostgreSQL and the TLS server of the API have in common.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[allow(deprecated, reason = "the HTTP client brings ring, and one cryptography library is enough")]
pub fn build_crypto_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read the certificate {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} has no certificate in PEM format", path.display());
    Ok(certificates)
}

pub fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("cannot read {} as an unencrypted private key in PEM format", path.display()))
}
