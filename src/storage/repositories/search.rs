//! Substring search for customers, cards and alerts by id and name.

use anyhow::Result;
use sea_query::{Asterisk, Expr, ExprTrait, Func, Query, SelectStatement, UnionType};

use super::customers::read_customer;
use super::macros::declare_repository;
use super::queue::QueueQuery;
use crate::domain::case::QueueRow;
use crate::domain::ids::CustomerId;
use crate::domain::records::Customer;
use crate::domain::text::join;
use crate::domain::time::Time;
use crate::domain::timeline::{Entity, TimelineEntry};
use crate::storage::driver::TextIndex;
use crate::storage::sql::{Statement, bind_value, build_like_condition, params};

/// Restricts `select` to the rows whose `search` column contains every word of `search_text`.
fn add_search_conditions(select: &mut SelectStatement, search_text: &str) {
    for word in search_text.to_lowercase().split_whitespace() {
        select.and_where(build_like_condition(Expr::col("search"), "%", word, "%"));
    }
}

/// Selects `column` from SQLite's table-valued function `function_name`.
fn select_from_function(column: &'static str, function_name: &'static str, argument: &str) -> SelectStatement {
    Query::select().column(column).from_function(Func::cust(function_name).arg(bind_value(argument)), "result").take()
}

/// Selects the row ids of the queue rows whose trigram index entries are out of date.
fn select_unindexed_row_ids() -> SelectStatement {
    Query::select().column("place").from("reworded").take()
}

/// Joins `queue` to the result of `row_ids`. Returns a statement without result columns.
fn join_queue_rows(row_ids: SelectStatement) -> SelectStatement {
    // CROSS JOIN fixes the join order. Otherwise SQLite would scan the whole `queue` table.
    Query::select()
        .from_subquery(row_ids, "candidate")
        .cross_join("queue")
        .and_where(Expr::col(("queue", "rowid")).equals(("candidate", "place")))
        .take()
}

/// Builds an FTS5 query that requires every trigram of `search_text`. Returns `None` if no word has three characters.
fn build_trigram_query(search_text: &str) -> Option<String> {
    let characters: Vec<char> = search_text.to_lowercase().chars().collect();
    let trigram_windows =
        characters.windows(3).filter(|trigram| !trigram.iter().any(|c| c.is_whitespace() || *c == '\0'));
    let phrases = trigram_windows.map(|trigram| format!("\"{}\"", String::from_iter(trigram).replace('"', "\"\"")));
    Some(join(phrases, " ")).filter(|query| !query.is_empty())
}

/// Builds the `LIKE` patterns of those words of `search_text` from which pg_trgm can extract a trigram, as a JSON array.
fn build_trigram_patterns(search_text: &str) -> Option<String> {
    let search_text = search_text.to_lowercase();
    let runs = search_text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| run.len() >= 3);
    let patterns = Vec::from_iter(runs.map(|run| format!("%{run}%")));
    (!patterns.is_empty()).then(|| serde_json::json!(patterns).to_string())
}

/// Selects the rows of `table` whose `id_column` is among `ids`, on PostgreSQL. Returns a statement without result columns.
fn select_rows_by_id(table: &'static str, id_column: &'static str, ids: &[String]) -> SelectStatement {
    let ids = select_from_function("value", "list_json_texts", &serde_json::json!(ids).to_string());
    Query::select().from(table).and_where(Expr::col(id_column).in_subquery(ids)).take()
}

declare_repository!(SearchRepository, search, SearchRepositoryMut, search_mut);

impl SearchRepository<'_> {
    fn build_fts_query(&self, search_text: &str) -> Result<Option<String>> {
        let has_index = self.db.driver.get_text_index()? == Some(TextIndex::Fts5);
        Ok(build_trigram_query(search_text).filter(|_| has_index))
    }

    /// Returns the ids of the rows of `table` that may contain `search_text`, if pg_trgm finds fewer than `limit`.
    fn find_ids_by_trigrams(
        &self,
        (table, id_column): (&str, &str),
        search_text: &str,
        limit: usize,
    ) -> Result<Option<Vec<String>>> {
        let has_index = self.db.driver.get_text_index()? == Some(TextIndex::PgTrgm);
        let Some(patterns) = build_trigram_patterns(search_text).filter(|_| has_index) else { return Ok(None) };
        let sql = "SELECT value FROM find_by_trigrams(?1, ?2, ?3, ?4)";
        Ok(Some(self.db.query_column(sql, params![table, id_column, patterns, limit])?).filter(|ids| ids.len() < limit))
    }

    /// Selects the rows of `table` that may contain `search_text`. A common text selects all, since a scan soon has enough.
    fn select_possible_rows(
        &self,
        table: &'static str,
        id_column: &'static str,
        search_text: &str,
    ) -> Result<SelectStatement> {
        const MAX_CANDIDATE_COUNT: usize = 2000;
        Ok(match self.find_ids_by_trigrams((table, id_column), search_text, MAX_CANDIDATE_COUNT)? {
            Some(ids) => select_rows_by_id(table, id_column, &ids),
            None => Query::select().from(table).take(),
        })
    }

    pub fn find_customers(&self, search_text: &str, limit: usize) -> Result<Vec<Customer>> {
        let mut select = match self.build_fts_query(search_text)? {
            Some(trigram_query) => Query::select()
                .distinct()
                .from_subquery(select_from_function("customer", "customer_trigrams", &trigram_query), "candidate")
                .cross_join("customer")
                .and_where(Expr::col("customer_id").equals(("candidate", "customer")))
                .take(),
            None => self.select_possible_rows("customer", "customer_id", search_text)?,
        };
        add_search_conditions(&mut select, search_text);
        let statement = Statement::build(select.column(("customer", Asterisk)))?.with_limit(limit);
        self.db.query_all(&statement.sql, &statement.to_params(), read_customer)
    }

    /// Returns the latest timeline entry of up to `limit` cards that end in `last_four`.
    pub fn find_cards(&self, last_four: &str, limit: usize) -> Result<Vec<TimelineEntry>> {
        let sql = format!(
            "SELECT DISTINCT entity FROM timeline WHERE entity >= 'k' AND entity < 'n' AND {} = ?1 LIMIT ?2",
            self.db.driver.get_card_suffix_expression()
        );
        let mut cards: Vec<Entity> = self.db.query_column(&sql, params![last_four, limit])?;
        cards
            .extend(self.db.load_tail()?.iter_entities().filter(|entity| entity.is_card_ending_in(last_four)).cloned());
        cards.sort_unstable();
        cards.dedup();
        let mut latest_entries = Vec::new();
        for card in cards.iter().take(limit) {
            latest_entries.extend(self.db.timelines().get_timeline(card, Time::MIN, Time::FAR_FUTURE, 1)?);
        }
        Ok(latest_entries)
    }

    /// Returns a statement that selects the candidate rows for `query`, if the indexes yield fewer than `limit`.
    pub(super) fn find_indexed_candidates(&self, query: &QueueQuery, limit: usize) -> Result<Option<SelectStatement>> {
        if let Some(select) = query.select_listed_rows() {
            return Ok(Some(select));
        }
        let required_terms = query.list_required_terms();
        let search_text = required_terms.join(" ");
        if let Some(mut ids) = self.find_ids_by_trigrams(("queue", "alert_id"), &search_text, limit)? {
            let sql = "SELECT alert_id FROM queue WHERE mark IN (SELECT value FROM list_json_texts(?1)) UNION ALL
                SELECT alert_id FROM queue WHERE owner IS NOT NULL AND lower(owner) IN (SELECT value FROM list_json_texts(?1))
                LIMIT ?2";
            ids.extend(self.db.query_column::<String>(sql, params![serde_json::to_string(&required_terms)?, limit])?);
            return Ok((ids.len() < limit).then(|| select_rows_by_id("queue", "alert_id", &ids)));
        }
        let Some(trigram_query) = self.build_fts_query(&search_text)? else { return Ok(None) };
        let sql = "SELECT rowid FROM queue WHERE mark IN (SELECT value FROM json_each(?1))
            UNION ALL SELECT rowid FROM queue
              WHERE owner IS NOT NULL AND lower(owner) IN (SELECT value FROM json_each(?1))
            UNION ALL SELECT rowid FROM queue_trigrams(?2) LIMIT ?3";
        let row_ids: Vec<i64> =
            self.db.query_column(sql, params![serde_json::to_string(&required_terms)?, trigram_query, limit])?;
        if row_ids.len() == limit {
            return Ok(None);
        }
        let indexed_row_ids = select_from_function("value", "json_each", &serde_json::to_string(&row_ids)?);
        Ok(Some(join_queue_rows(select_unindexed_row_ids().union(UnionType::Distinct, indexed_row_ids).take())))
    }

    /// Searches open and closed alerts. The result is unordered, so that the query can stop at `limit` rows.
    pub fn find_alerts(&self, search_text: &str, limit: usize, now: Time) -> Result<Vec<QueueRow>> {
        let mut select = match self.build_fts_query(search_text)? {
            Some(trigram_query) => {
                let mut indexed_row_ids = select_from_function("rowid", "queue_trigrams", &trigram_query);
                indexed_row_ids.and_where(Expr::col("rowid").not_in_subquery(select_unindexed_row_ids()));
                join_queue_rows(select_unindexed_row_ids().union(UnionType::All, indexed_row_ids).take())
            }
            None => self.select_possible_rows("queue", "alert_id", search_text)?,
        };
        add_search_conditions(&mut select, search_text);
        self.db.queue().fetch_rows(&mut select, limit, now)
    }
}

impl SearchRepositoryMut<'_> {
    pub(super) fn index_customer(&self, customer: &CustomerId, search_text: &str) -> Result<()> {
        if self.tx.driver.get_text_index()? == Some(TextIndex::Fts5) {
            self.tx.execute("INSERT INTO customer_trigrams VALUES (?1, ?2)", params![search_text, customer])?;
        }
        Ok(())
    }
}
