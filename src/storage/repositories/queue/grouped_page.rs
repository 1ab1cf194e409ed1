//! Adds the groups to a page of the queue: their summaries, and the rows of those that are unfolded.

use std::collections::BTreeSet;

use anyhow::Result;

use super::paging::{PageCursor, QueuePage};
use super::query::QueueQuery;
use super::rows::QueueRepository;
use crate::domain::case::QueueRow;
use crate::domain::ids::AlertId;
use crate::domain::investigation::{Folding, InvestigationId};
use crate::domain::time::Time;

impl QueueRepository<'_> {
    /// Like `get_page`. If `query` is grouped, the groups in `unfolded_ids` and one that hides the cursor's alert have
    /// their hidden rows after their lead.
    pub fn get_grouped_page(
        &self,
        query: &QueueQuery,
        (cursor, unfolded_ids): (&PageCursor<AlertId>, &BTreeSet<InvestigationId>),
        rows_per_side: usize,
        now: Time,
    ) -> Result<QueuePage> {
        if !query.is_grouped() {
            return self.get_page(query, cursor, rows_per_side, now);
        }
        let (cursor_group_id, cursor) = match cursor {
            PageCursor::Around(alert) if let Some((id, lead)) = self.db.investigations().find_lead(alert)? => {
                (Some(id), PageCursor::Around(lead))
            }
            _ => (None, cursor.clone()),
        };
        let mut page = self.get_page(query, &cursor, rows_per_side, now)?;
        let get_group_id = |row: &QueueRow| row.investigation_id.filter(|_| row.folding == Folding::Lead);
        page.groups =
            self.db.investigations().list_summaries(&Vec::from_iter(page.rows.iter().filter_map(get_group_id)))?;
        for row in std::mem::take(&mut page.rows) {
            let unfolded_id = get_group_id(&row).filter(|id| unfolded_ids.contains(id) || Some(*id) == cursor_group_id);
            page.rows.push(row);
            if let Some(id) = unfolded_id {
                let hidden_rows = self.list_hidden_rows(id, now)?;
                page.groups.entry(id).or_default().is_unfolded = true;
                page.total += hidden_rows.len() as u64;
                page.rows.extend(hidden_rows);
            }
        }
        Ok(page)
    }
}
