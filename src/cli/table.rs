//! Prints a listing as a text table.

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::output::StdoutWriter;
use crate::casework::Listing;
use crate::domain::text::{escape_control_chars, join, pad_to_width};

pub fn write_listing(listing: &Listing, out: &mut StdoutWriter) -> Result<()> {
    let headings = Vec::from_iter(listing.headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()));
    let rows = [&headings].into_iter().chain(listing.rows.iter().map(|(cells, _)| cells));
    let measure_column = |index| {
        rows.clone().filter_map(|cells| cells.get(index)).map(|cell: &String| escape_control_chars(cell).width()).max()
    };
    let widths = Vec::from_iter((0..headings.len()).map(|index| measure_column(index).unwrap_or(0)));
    [&listing.title].into_iter().chain(&listing.summary_lines).try_for_each(|line| out.write_line(line))?;
    out.write_line("")?;
    for cells in rows.clone() {
        let format_cell = |((cell, width), heading): ((&String, &usize), &&str)| match heading.starts_with('>') {
            true => format!("{cell:>width$}"),
            false => pad_to_width(cell, *width),
        };
        out.write_line(join(cells.iter().zip(&widths).zip(listing.headings).map(format_cell), "  "))?;
    }
    Ok(())
}
