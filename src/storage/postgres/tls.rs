//! TLS for PostgreSQL connections. It accepts the certificates that libpq accepts, some of which web browsers do not.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::{Certificate, Version};

use crate::tls::{build_crypto_provider, read_certificates, read_private_key};

/// libpq's `sslmode`, from the weakest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TlsMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl TlsMode {
    pub const NAMES: &[(&str, Self)] = &[
        ("disable", Self::Disable),
        ("allow", Self::Allow),
        ("prefer", Self::Prefer),
        ("require", Self::Require),
        ("verify-ca", Self::VerifyCa),
        ("verify-full", Self::VerifyFull),
    ];
}

#[derive(Clone, Default)]
pub(super) struct TlsFiles {
    /// The path `system` stands for the system's certificate authorities.
    pub root_certificate: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

#[derive(Debug)]
struct ServerVerifier {
    /// `None` accepts any certificate.
    roots: Option<RootCertStore>,
    /// The certificates in the user's root file.
    own_roots: Vec<CertificateDer<'static>>,
    should_check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse_certificate(der: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

/// True if the common name is `name`, or a wildcard for it. It counts only without an alternative name of that type.
fn matches_common_name(certificate: &Certificate, name: &ServerName) -> bool {
    let has_same_type = |other: &GeneralName| match name {
        ServerName::IpAddress(_) => matches!(other, GeneralName::IpAddress(_)),
        _ => matches!(other, GeneralName::DnsName(_)),
    };
    let Ok(alternative_names) = certificate.tbs_certificate.get::<SubjectAltName>() else { return false };
    let mut attributes = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME).map(|name| name.value.value());
    let host = name.to_str();
    let wildcard =
        host.split_once('.').filter(|_| matches!(name, ServerName::DnsName(_))).map(|(_, rest)| format!("*.{rest}"));
    let is_match = |pattern: &str| common_name.is_some_and(|name| name.eq_ignore_ascii_case(pattern.as_bytes()));
    !alternative_names.is_some_and(|(_, names)| names.0.iter().any(has_same_type))
        && (is_match(&host) || wildcard.is_some_and(|wildcard| is_match(&wildcard)))
}

impl ServerVerifier {
    /// True if one of `own_roots` has signed `certificate`.
    fn is_signed_by_own_root(&self, certificate: &Certificate) -> bool {
        let is_issuer = |root: Certificate| {
            let key = root.tbs_certificate.subject_public_key_info.subject_public_key.as_bytes()?;
            let (message, signature) = (certificate.tbs_certificate.to_der().ok()?, certificate.signature.as_bytes()?);
            let mut algorithms = self.algorithms.all.iter();
            Some(
                root.tbs_certificate.subject == certificate.tbs_certificate.issuer
                    && algorithms.any(|algorithm| algorithm.verify_signature(key, &message, signature).is_ok()),
            )
        };
        self.own_roots.iter().any(|root| parse_certificate(root).ok().and_then(is_issuer) == Some(true))
    }

    /// Web PKI rejects the two kinds of certificate that PostgreSQL's manual creates with `openssl`: a self-signed one,
    /// which is marked as an authority, and one of X.509 version 1.
    fn verify_issuer(
        &self,
        (der, certificate): (&CertificateDer, &Certificate),
        intermediates: &[CertificateDer],
        roots: &RootCertStore,
        now: UnixTime,
    ) -> Result<(), Error> {
        let is_version_1 = certificate.tbs_certificate.version == Version::V1;
        if !(self.own_roots.contains(der) || is_version_1 && self.is_signed_by_own_root(certificate)) {
            let parsed = ParsedCertificate::try_from(der)?;
            return verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all);
        }
        let validity = certificate.tbs_certificate.validity;
        match [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs()) {
            [not_before, _] if now.as_secs() < not_before => Err(CertificateError::NotValidYet.into()),
            [_, not_after] if now.as_secs() > not_after => Err(CertificateError::Expired.into()),
            _ => Ok(()),
        }
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let certificate = parse_certificate(der)?;
            self.verify_issuer((der, &certificate), intermediates, roots, now)?;
            if self.should_check_name && !matches_common_name(&certificate, name) {
                let parsed = ParsedCertificate::try_from(der).map_err(|_| CertificateError::NotValidForName)?;
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, der, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse_certificate(der)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl TlsFiles {
    /// As in libpq, a root file is used in every mode. A public authority vouches only for a name, so with the system's
    /// authorities the name is always checked.
    fn build_verifier(&self, mode: TlsMode, provider: &CryptoProvider) -> Result<ServerVerifier> {
        let own_path = self.root_certificate.as_deref().filter(|path| *path != Path::new("system"));
        let own_roots = own_path.map(read_certificates).transpose()?.unwrap_or_default();
        let roots = (self.root_certificate.is_some() || mode >= TlsMode::VerifyCa).then(|| {
            let mut roots = RootCertStore::empty();
            let load_system_roots = || rustls_native_certs::load_native_certs().certs;
            roots.add_parsable_certificates(own_path.map_or_else(load_system_roots, |_| own_roots.clone()));
            roots
        });
        let should_check_name = mode == TlsMode::VerifyFull || own_path.is_none();
        Ok(ServerVerifier {
            roots,
            own_roots,
            should_check_name,
            algorithms: provider.signature_verification_algorithms,
        })
    }

    fn load_client_identity(&self, certificate_path: &Path, provider: &CryptoProvider) -> Result<CertifiedKey> {
        let key_path = self.client_key.as_deref().context("a client certificate needs its key; set sslkey")?;
        let key = read_private_key(key_path)?;
        let metadata = key_path.metadata()?;
        ensure!(
            metadata.mode() & if metadata.uid() == 0 { 0o037 } else { 0o077 } == 0,
            "other accounts can access the private key {}; set its mode to 0600",
            key_path.display()
        );
        Ok(CertifiedKey::new(read_certificates(certificate_path)?, provider.key_provider.load_private_key(key)?))
    }

    pub fn build_connector(&self, mode: TlsMode) -> Result<MakeRustlsConnect> {
        let provider = build_crypto_provider();
        let builder = rustls::ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.build_verifier(mode, &provider)?));
        let mut config = match &self.client_certificate {
            Some(path) => {
                let identity = SingleCertAndKey::from(self.load_client_identity(path, &provider)?);
                builder.with_client_cert_resolver(Arc::new(identity))
            }
            None => builder.with_no_client_auth(),
        };
        // `sslnegotiation=direct` requires it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}
