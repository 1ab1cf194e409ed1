//! Imports exported files.
//!
//! `StoragePlanner` opens each file (`sources`), reads its first rows (`formats`, `presets`), infers a plan
//! (`inference`) and applies the saved settings. It fails with a `Question` if it is unsure, or
//! if stored payments would be damaged (`conflicts`). `Import::run` parses the values (`parsers`, `attributes`) and
//! stores the records (`loader`). `RequestLoader` does the same for the requests of the HTTP API.

mod attributes;
mod conflicts;
mod formats;
mod import;
mod inference;
mod limits;
mod list_file;
mod loader;
mod mapping;
mod mapping_options;
mod option_validation;
mod parsers;
mod planner;
mod presets;
mod preview;
mod question;
mod record;
mod rejects_erasure;
mod request;
mod sources;
mod storage_planner;
#[cfg(test)]
mod test_support;
mod undo;

pub use formats::json::lists::{ListSelection, select_lists};
pub use formats::json::scanner::JsonReader;
pub use formats::records::RecordReader;
pub use import::Import;
pub use inference::fields::Field;
pub use list_file::{ListDefaults, ListRow, read_list_file};
pub use loader::raised_alerts::raise_alerts;
pub use loader::rejects::{Rejection, RejectsWriter, escape_for_spreadsheet};
pub use loader::retry::{RetryWait, retry_transient};
pub use loader::reused_ids::ReusedIdError;
pub use loader::run::ImportReport;
pub use mapping::{Mapping, PayeeKind};
pub use parsers::amounts::{DecimalSeparator, SignConvention, parse_amount};
pub use parsers::time_format::{DateOrder, Epoch, TimeFormat};
pub use parsers::times::parse_time;
pub use planner::ImportRequest;
pub use presets::library::PresetLibrary;
pub use preview::{Preview, PreviewTotals};
pub use question::{Answer, COLUMN_PLACEHOLDER, ColumnRole, ColumnSummary, Question, quote_argument};
pub use record::Record;
pub use rejects_erasure::{RejectedRows, list_rejects_files};
pub use request::{LoadedRequest, Request, RequestError, RequestKind, RequestLoader};
pub use sources::source::Source;
pub use sources::watcher::DirectoryWatcher;
pub use storage_planner::StoragePlanner;
pub use undo::undo_import;
