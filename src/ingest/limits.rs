//! Input limits, documented in `docs/importing.md`.

pub const MAX_ROW_BYTES: usize = 1 << 20;
pub const MAX_FIELD_BYTES: usize = 8 << 10;
pub const MAX_ID_BYTES: usize = 200;
pub const MAX_COLUMNS: usize = 1000;
/// A spreadsheet can pad a row with empty cells up to its own width.
pub const MAX_CELLS_WITH_PADDING: usize = 16_384;
pub const MAX_HEADING_BYTES: usize = 1000;
/// The records of one API request, which are committed together.
pub const MAX_REQUEST_RECORDS: usize = 5000;
pub const MAX_NESTING_DEPTH: usize = 32;
/// Decompressed size is limited to this multiple of the compressed size, or to
/// `MIN_DECOMPRESSION_LIMIT_BYTES` if that is larger.
pub const MAX_COMPRESSION_RATIO: u64 = 250;
pub const MIN_DECOMPRESSION_LIMIT_BYTES: u64 = 64 << 20;
/// Applies to what is held in memory: a workbook, its shared strings, and standard input.
pub const MAX_WORKBOOK_BYTES: u64 = 64 << 20;
/// The rows times the columns of all sheets of an `.xls` workbook, which is loaded whole.
pub const MAX_XLS_CELLS: usize = 8_000_000;
pub const MAX_XLS_TEXT_BYTES: usize = 256 << 20;
/// The files of a zip archive, and the sheets of an `.ods` workbook.
pub const MAX_ARCHIVE_FILES: usize = 200;
