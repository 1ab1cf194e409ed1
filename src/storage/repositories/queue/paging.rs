//! Queue pagination: one page of rows, with its offset and the total match count.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::{Result, bail};
use sea_query::{Expr, Query, SelectStatement};

use super::query::{QueueQuery, select_queue_rows};
use super::rows::{QueueCounts, QueueRepository};
use crate::domain::case::QueueRow;
use crate::domain::filter::View;
use crate::domain::ids::AlertId;
use crate::domain::investigation::{GroupSummary, InvestigationId};
use crate::domain::time::Time;
use crate::storage::repositories::attribute_terms::{build_attribute_columns, match_attribute_columns};
use crate::storage::sql::{Row, Statement, ValueRef, params};

/// Fetching one row by id costs about as much as scanning this many index entries.
const ROWS_SCANNED_PER_FETCH: u64 = 25;

/// The position of a requested page in a list.
#[derive(Debug, Clone, PartialEq)]
pub enum PageCursor<T> {
    First,
    Last,
    Around(T),
}

/// A contiguous range of the rows that match a query.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct QueuePage {
    pub rows: Vec<QueueRow>,
    /// The number of matching rows before `rows[0]`.
    pub offset: u64,
    pub total: u64,
    /// Counts for the whole queue, ignoring the filter.
    pub counts: QueueCounts,
    /// The alert of `PageCursor::Around`, if it is in `rows` without matching the query.
    pub pinned_alert: Option<AlertId>,
    /// The groups that have their lead in `rows`. Only `get_grouped_page` sets it.
    pub groups: BTreeMap<InvestigationId, GroupSummary>,
}

/// The matching rows on one side of the cursor, nearest first. The cursor's row belongs to the later side.
#[derive(Default)]
struct PageSide {
    rows: Vec<QueueRow>,
    match_count: u64,
}

/// Sorts like `ORDER BY column, alert_id`.
type SortKey = (i64, AlertId);

fn read_sort_key(row: &mut Row) -> Result<SortKey> {
    let key = match row.take_value()? {
        ValueRef::Int(key) => key,
        ValueRef::Real(key) if key < 0.0 => -(-key).to_bits().cast_signed(),
        ValueRef::Real(key) => key.abs().to_bits().cast_signed(),
        ValueRef::Null => i64::MIN,
        other => bail!("the database is corrupt: the queue cannot be sorted by {other:?}"),
    };
    Ok((key, row.take()?))
}

/// Retains the `capacity` smallest items pushed.
struct TopK<T> {
    heap: BinaryHeap<T>,
    capacity: usize,
    pushed_count: u64,
}

impl<T: Ord> TopK<T> {
    fn new(capacity: usize) -> Self {
        Self { heap: BinaryHeap::with_capacity(capacity), capacity, pushed_count: 0 }
    }

    fn push(&mut self, item: T) {
        self.pushed_count += 1;
        if self.heap.len() < self.capacity {
            self.heap.push(item);
        } else if let Some(mut maximum) = self.heap.peek_mut().filter(|maximum| item < **maximum) {
            *maximum = item;
        }
    }
}

impl QueueRepository<'_> {
    /// Returns up to `rows_per_side` rows on each side of `cursor`. The cursor's row is included even if it does not
    /// match.
    pub fn get_page(
        &self,
        query: &QueueQuery,
        cursor: &PageCursor<AlertId>,
        rows_per_side: usize,
        now: Time,
    ) -> Result<QueuePage> {
        let counts = self.get_counts()?;
        let count_snoozed = || self.db.query_count("SELECT count(*) FROM queue WHERE snoozed_until > ?1", params![now]);
        let view_row_count = if query.view == View::Closed { counts.closed } else { counts.open };
        let max_candidate_count = (view_row_count / ROWS_SCANNED_PER_FETCH) as usize;
        let candidates = self.db.search().find_indexed_candidates(query, max_candidate_count)?;
        let [earlier, later] = match (query.view, query.filter.0.is_empty(), candidates) {
            (View::Open, true, _) => {
                let hidden_count =
                    if query.is_grouped() { self.db.investigations().count_hidden_alerts()? } else { 0 };
                let total = view_row_count.saturating_sub(count_snoozed()? + hidden_count);
                self.load_sides_by_index(query, cursor, rows_per_side, Some(total), now)?
            }
            (View::Closed, true, _) => {
                self.load_sides_by_index(query, cursor, rows_per_side, Some(view_row_count), now)?
            }
            (View::Closed, false, None) if query.filter.iter_attribute_terms().next().is_none() => {
                self.load_sides_by_index(query, cursor, rows_per_side, None, now)?
            }
            (.., candidates) => {
                let source = candidates.unwrap_or_else(|| Query::select().from("queue").take());
                self.load_sides_by_scan(query, cursor, rows_per_side, source, now)?
            }
        };
        let offset = earlier.match_count - earlier.rows.len() as u64;
        let total = earlier.match_count + later.match_count;
        let pinned_alert = match cursor {
            PageCursor::Around(alert) if later.rows.first().is_none_or(|first| first.alert_id != *alert) => {
                Some(alert.clone())
            }
            _ => None,
        };
        let pinned_row = pinned_alert.as_ref().map(|alert| self.get_row(alert, now)).transpose()?.flatten();
        let rows = earlier.rows.into_iter().rev().chain(pinned_row).chain(later.rows).collect();
        Ok(QueuePage { rows, offset, total, counts, pinned_alert, groups: BTreeMap::new() })
    }

    /// Keyset pagination on the sort index. Used when nearly all rows match and `total` is known, and for closed
    /// alerts, whose index covers the filter columns.
    fn load_sides_by_index(
        &self,
        query: &QueueQuery,
        cursor: &PageCursor<AlertId>,
        rows_per_side: usize,
        total: Option<u64>,
        now: Time,
    ) -> Result<[PageSide; 2]> {
        let load_side = |condition: Expr, is_reversed, known_count: Option<u64>| -> Result<PageSide> {
            let mut select = select_queue_rows(condition);
            select.order_by_columns(query.build_ordering(is_reversed));
            if let Some(known_count) = known_count {
                let rows = self.fetch_rows(&mut select, rows_per_side, now)?;
                return Ok(PageSide { match_count: known_count.max(rows.len() as u64), rows });
            }
            // SQLite scans the index faster when it selects only ids. The count query resumes after the last id.
            let statement = Statement::build(select.column("alert_id"))?.with_limit(rows_per_side);
            let alerts: Vec<AlertId> = self.db.query_column(&statement.sql, &statement.to_params())?;
            let mut match_count = alerts.len() as u64;
            if let Some(last_alert) = alerts.get(rows_per_side - 1) {
                match_count += self.count_matches(query.build_closed_keyset_condition(last_alert, is_reversed, now))?;
            }
            self.load_page_side(query, (match_count, alerts), rows_per_side, is_reversed, now)
        };
        let pivot = match cursor {
            PageCursor::First => {
                return Ok([PageSide::default(), load_side(query.build_condition(now), false, total)?]);
            }
            PageCursor::Last => {
                return Ok([load_side(query.build_condition(now), true, total)?, PageSide::default()]);
            }
            PageCursor::Around(pivot) => pivot,
        };
        let [before, after] = [true, false].map(|is_before| query.build_keyset_condition(pivot, is_before, now));
        let (earlier, later) = total.map(|total| self.count_around_cursor(total, &before, &after)).transpose()?.unzip();
        Ok([load_side(before, true, earlier)?, load_side(after, false, later)?])
    }

    fn count_matches(&self, condition: Expr) -> Result<u64> {
        let statement = Statement::build(select_queue_rows(condition).expr(Expr::cust("count(*)")))?;
        self.db.query_count(&statement.sql, &statement.to_params())
    }

    /// Returns `None` if at least `limit` rows match `condition`.
    fn count_matches_below_limit(&self, condition: &Expr, limit: usize) -> Result<Option<u64>> {
        let statement =
            Statement::build(select_queue_rows(condition.clone()).expr(Expr::Constant(1.into())))?.with_limit(limit);
        let sql = format!("SELECT count(*) FROM ({}) matches", statement.sql);
        let row_count = self.db.query_count(&sql, &statement.to_params())?;
        Ok((row_count < limit as u64).then_some(row_count))
    }

    /// Returns how many of `total` rows match `before` and `after`. Only the smaller side is counted, since the cursor
    /// is usually near one end.
    fn count_around_cursor(&self, total: u64, before: &Expr, after: &Expr) -> Result<(u64, u64)> {
        let mut limit = 1000;
        loop {
            if let Some(row_count) = self.count_matches_below_limit(before, limit)? {
                return Ok((row_count, total.saturating_sub(row_count)));
            }
            if let Some(row_count) = self.count_matches_below_limit(after, limit)? {
                return Ok((total.saturating_sub(row_count), row_count));
            }
            limit *= 10;
        }
    }

    /// Scans `source` once without sorting, counting the matches and retaining those nearest to `cursor` in `TopK`
    /// heaps.
    fn load_sides_by_scan(
        &self,
        query: &QueueQuery,
        cursor: &PageCursor<AlertId>,
        rows_per_side: usize,
        mut source: SelectStatement,
        now: Time,
    ) -> Result<[PageSide; 2]> {
        let (column, is_descending) = query.get_sort_column();
        let pivot = match cursor {
            PageCursor::Around(alert) => self.db.query_first(
                &format!("SELECT {column}, alert_id FROM queue WHERE alert_id = ?1"),
                params![alert],
                read_sort_key,
            )?,
            _ => None,
        };
        let (mut lower, mut higher) = (TopK::new(rows_per_side), TopK::new(rows_per_side));
        source.columns([column, "alert_id"]).exprs(build_attribute_columns(self.db, &query.filter, "queue"));
        let statement = Statement::build(source.and_where(query.build_condition(now)))?;
        self.db.for_each_row(&statement.sql, &statement.to_params(), |row| {
            let sort_key = read_sort_key(row)?;
            if !match_attribute_columns(&query.filter, row)? {
                return Ok(());
            }
            let is_earlier = match &pivot {
                Some(pivot) if is_descending => sort_key > *pivot,
                Some(pivot) => sort_key < *pivot,
                None => *cursor == PageCursor::Last,
            };
            if is_earlier == is_descending {
                higher.push(sort_key)
            } else {
                lower.push(Reverse(sort_key))
            }
            Ok(())
        })?;
        let higher = (higher.pushed_count, Vec::from_iter(higher.heap.into_iter().map(|(_, alert)| alert)));
        let lower = (lower.pushed_count, Vec::from_iter(lower.heap.into_iter().map(|Reverse((_, alert))| alert)));
        let (earlier, later) = if is_descending { (higher, lower) } else { (lower, higher) };
        Ok([
            self.load_page_side(query, earlier, rows_per_side, true, now)?,
            self.load_page_side(query, later, rows_per_side, false, now)?,
        ])
    }

    fn load_page_side(
        &self,
        query: &QueueQuery,
        (match_count, alerts): (u64, Vec<AlertId>),
        rows_per_side: usize,
        is_reversed: bool,
        now: Time,
    ) -> Result<PageSide> {
        if alerts.is_empty() {
            return Ok(PageSide::default());
        }
        Ok(PageSide {
            rows: self.list_rows_by_id(alerts.iter(), rows_per_side, query.build_ordering(is_reversed), now)?,
            match_count,
        })
    }
}
