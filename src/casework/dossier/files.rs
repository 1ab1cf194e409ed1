//! Writes a dossier's two files, and records the export.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::document::Dossier;
use crate::audit;
use crate::domain::event::{Actor, EventPayload, Stage};
use crate::domain::time::Time;
use crate::output::{OutputFile, Overwrite, ProtectedFiles};
use crate::storage::Storage;

pub struct DossierFiles {
    pub html_path: PathBuf,
    pub csv_path: PathBuf,
    /// The SHA-256 of the HTML file.
    digest: String,
}

impl DossierFiles {
    /// Example: `dossier-I-3-20261214-101500.html`.
    pub fn format_default_name(subject: &str, now: Time) -> String {
        let subject = subject.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        format!("dossier-{subject}-{}.html", now.format(&jiff::tz::TimeZone::UTC, "%Y%m%d-%H%M%S"))
    }

    /// Writes the CSV file beside `html_path`. Fails if either file exists.
    pub fn write(dossier: &Dossier, html_path: &Path, protected_files: &ProtectedFiles) -> Result<Self> {
        let (csv_path, mut html) = (html_path.with_extension("payments.csv"), Vec::new());
        let [html_file, csv_file] =
            [html_path, &csv_path].map(|path| OutputFile::new(path, protected_files, Overwrite::Refuse));
        let (html_file, csv_file) = (html_file?, csv_file?);
        dossier.write_html(&mut html)?;
        html_file.write(|file, _| Ok(file.write_all(&html)?))?;
        csv_file.write(|file, _| dossier.write_csv(file))?;
        Ok(Self { html_path: html_path.to_owned(), csv_path, digest: hex::encode(Sha256::digest(html)) })
    }

    pub fn record_export(&self, storage: &Storage, dossier: &Dossier) -> Result<()> {
        let actor = Actor::User(storage.get_current_user()?);
        let payload = EventPayload::DossierExported { subject: dossier.subject.clone(), digest: self.digest.clone() };
        storage.write(|tx| {
            let seq = audit::record_event(tx, tx.now(), dossier.get_first_alert(), Stage::Casework, &actor, &payload)?;
            dossier.get_investigation_id().into_iter().try_for_each(|id| tx.investigations_mut().index_event(id, seq))
        })
    }

    pub fn format_summary(&self) -> String {
        format!("Wrote {} and {}.", self.html_path.display(), self.csv_path.display())
    }
}
