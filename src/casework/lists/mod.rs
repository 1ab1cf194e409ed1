//! Changes to the block, watch and allow lists.

mod import;
mod writer;

pub use import::import_list_rows;
pub use writer::ListWriter;
