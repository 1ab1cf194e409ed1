//! The listing of the block, watch and allow lists.

use anyhow::Result;

use super::builder::{ListingBuilder, MAX_LISTING_ROWS};
use super::types::{Link, Listing};
use crate::domain::lists::ListEntry;
use crate::domain::text::truncate_to_width;

const MAX_ENTITY_WIDTH: usize = 30;

impl ListingBuilder<'_> {
    pub(super) fn build_lists_listing(&self) -> Result<Listing> {
        let entries = self.db.lists().list_entries(MAX_LISTING_ROWS)?;
        let summary_line = match entries.len() {
            0 => "The lists are empty. `triagedesk lists import FILE` fills them from a file.".to_owned(),
            MAX_LISTING_ROWS => format!("The latest {MAX_LISTING_ROWS} entries. `triagedesk lists` prints all."),
            _ => "The latest entries come first.".to_owned(),
        };
        let build_row = |entry: ListEntry| {
            let (named_entity, expiry) = (
                entry.to_named_entity(),
                if entry.is_expired(self.now) { "expired".to_owned() } else { entry.format_expiry() },
            );
            let details =
                format!("{} ({}, {}, {expiry})", entry.reason, entry.author, self.format_time(entry.added_at));
            let cells =
                vec![entry.list.to_string(), truncate_to_width(&named_entity.to_string(), MAX_ENTITY_WIDTH), details];
            (cells, Some(Link::Entity(named_entity)))
        };
        Ok(Listing {
            title: "Lists".to_owned(),
            summary_lines: vec![summary_line],
            headings: &["List", "Entity", "Reason"],
            rows: entries.into_iter().map(build_row).collect(),
            ..Listing::default()
        })
    }
}
