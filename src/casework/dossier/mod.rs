//! The dossier of an investigation or an alert: an HTML file for a third party, and its payments as CSV.

mod diagram;
mod document;
mod files;
mod records;
mod sections;

pub use document::Dossier;
pub use files::DossierFiles;
