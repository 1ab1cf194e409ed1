//! Reads and writes audit rows. The `audit` module defines their payloads and hash chain.

use std::ops::ControlFlow;

use anyhow::Result;
use sea_query::{Expr, ExprTrait, Order, Query, SelectStatement};

use super::macros::declare_repository;
use crate::domain::audit_format::{ERASED_TEXT, restore_body};
use crate::domain::ids::AlertId;
use crate::domain::investigation::InvestigationId;
use crate::domain::named_enum;
use crate::domain::text::fold_case;
use crate::storage::sql::{Row, Statement, ValueRef, bind_value, build_like_condition, params};

named_enum! {
    /// Event categories that are queried separately, and that are therefore indexed.
    Topic as "snake_case" { Note, Ask, Erasure }
}

#[derive(Debug, Clone, Copy)]
pub struct StoredEvent<'a> {
    pub seq: i64,
    pub alert_id: Option<&'a str>,
    pub topic: Option<&'a str>,
    pub body: &'a [u8],
    pub hash: &'a [u8],
    /// The personal texts that `body` has the digests of.
    pub texts: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EventClass {
    /// An import has overwritten values. An index finds these.
    RecordChange,
    /// The event may have a personal text.
    WithTexts,
}

impl EventClass {
    fn build_condition(self) -> Expr {
        Expr::cust(match self {
            // It must match the partial index's predicate literally.
            Self::RecordChange => r#"body LIKE '%,{"record_changed":%'"#,
            Self::WithTexts => "(texts IS NOT NULL OR body LIKE '[1,%')",
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct AuditQuery {
    pub class: Option<EventClass>,
    pub alert: Option<AlertId>,
    pub topic: Option<Topic>,
    pub investigation: Option<InvestigationId>,
    /// Case-insensitive substrings that the body must contain (`true`) or must not contain (`false`).
    pub body_filters: Vec<(String, bool)>,
    pub after_seq: Option<i64>,
    pub before_seq: Option<i64>,
    pub is_newest_first: bool,
}

impl AuditQuery {
    pub fn from_seq(seq: i64) -> Self {
        Self { after_seq: Some(seq - 1), before_seq: Some(seq + 1), ..Self::default() }
    }

    /// `body_filters` only narrow the rows, since a word can also occur in a digest. `is_match` evaluates them.
    fn build_select(&self) -> SelectStatement {
        let mut select = Query::select()
            .columns(["seq", "alert_id", "topic", "body", "hash", "texts"])
            .from("audit")
            .and_where_option(self.class.map(EventClass::build_condition))
            .and_where_option(self.alert.as_ref().map(|alert| Expr::col("alert_id").eq(bind_value(alert))))
            .and_where_option(self.topic.map(|topic| Expr::col("topic").eq(bind_value(topic.name()))))
            .and_where_option(self.after_seq.map(|seq| Expr::col("seq").gt(bind_value(seq))))
            .and_where_option(self.before_seq.map(|seq| Expr::col("seq").lt(bind_value(seq))))
            // An erasure has no alert, and saying so lets the query use the index on both columns.
            .and_where_option((self.topic == Some(Topic::Erasure)).then(|| Expr::col("alert_id").is_null()))
            .order_by("seq", if self.is_newest_first { Order::Desc } else { Order::Asc })
            .take();
        if let Some(id) = self.investigation {
            let mut seqs = Query::select();
            seqs.column("seq").from("investigation_event").and_where(Expr::col("investigation").eq(bind_value(id)));
            select.and_where(Expr::col("seq").in_subquery(seqs));
        }
        for (text, _) in self.body_filters.iter().filter(|(_, is_required)| *is_required) {
            let [in_body, in_texts] =
                ["body", "texts"].map(|column| build_like_condition(Expr::col(column), "%", text, "%"));
            select.and_where(
                if ERASED_TEXT.contains(text) { Expr::col("texts").is_not_null() } else { in_texts }.or(in_body),
            );
        }
        select
    }

    fn is_match(&self, event: &StoredEvent) -> bool {
        if self.body_filters.is_empty() {
            return true;
        }
        let body = fold_case(&String::from_utf8_lossy(&restore_body(event.body, event.texts)));
        self.body_filters.iter().all(|(text, is_required)| body.contains(&fold_case(text)) == *is_required)
    }
}

/// Accepts any type, so that audit verification reports a tampered column as a hash mismatch.
fn coerce_to_bytes(value: ValueRef<'_>) -> &[u8] {
    match value {
        ValueRef::Text(text) => text.as_bytes(),
        ValueRef::Blob(bytes) => bytes,
        _ => &[],
    }
}

/// Like `coerce_to_bytes`, for a nullable text column.
fn coerce_to_text(value: ValueRef<'_>) -> Option<&str> {
    match value {
        ValueRef::Null => None,
        ValueRef::Text(text) => Some(text),
        _ => Some("\u{fffd}"),
    }
}

fn read_event<'a>(row: &mut Row<'a>) -> Result<StoredEvent<'a>> {
    Ok(StoredEvent {
        seq: row.take()?,
        alert_id: coerce_to_text(row.take_value()?),
        topic: coerce_to_text(row.take_value()?),
        body: coerce_to_bytes(row.take_value()?),
        hash: coerce_to_bytes(row.take_value()?),
        texts: coerce_to_text(row.take_value()?),
    })
}

declare_repository!(AuditRepository, audit, AuditRepositoryMut, audit_mut);

impl AuditRepository<'_> {
    /// Returns the sequence number and hash of the last event at or before `seq`.
    pub fn get_head(&self, seq: i64) -> Result<Option<(i64, Vec<u8>)>> {
        if let Some(head) = self.db.audit_head.borrow().clone().filter(|(head_seq, _)| *head_seq <= seq) {
            return Ok(Some(head));
        }
        let sql = "SELECT seq, hash FROM audit WHERE seq <= ?1 ORDER BY seq DESC LIMIT 1";
        let event = self.db.query_first(sql, params![seq], |row| Ok((row.take()?, row.take()?)))?;
        if seq == i64::MAX {
            self.db.audit_head.replace(event.clone());
        }
        Ok(event)
    }

    /// Like `for_each_event`, in one round trip unless `query` has `body_filters`.
    pub fn map_first_events<T>(
        &self,
        query: &AuditQuery,
        limit: usize,
        mut read: impl FnMut(StoredEvent) -> Result<T>,
    ) -> Result<Vec<T>> {
        if !query.body_filters.is_empty() {
            let mut values = Vec::new();
            self.for_each_event(query, |event| {
                values.push(read(event)?);
                Ok(if values.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            return Ok(values);
        }
        let statement = Statement::build(&query.build_select())?.with_limit(limit.min(i64::MAX as usize));
        self.db.query_all(&statement.sql, &statement.to_params(), |row| read(read_event(row)?))
    }

    pub fn for_each_event(
        &self,
        query: &AuditQuery,
        mut visit: impl FnMut(StoredEvent) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let statement = Statement::build(&query.build_select())?;
        self.db.driver.stream(&statement.sql, &statement.to_params(), &mut |row| {
            let event = read_event(row)?;
            if query.is_match(&event) { visit(event) } else { Ok(ControlFlow::Continue(())) }
        })
    }
}

impl AuditRepositoryMut<'_> {
    pub fn insert_events<'e>(&self, events: impl Iterator<Item = StoredEvent<'e>>) -> Result<()> {
        let encode_text = |text: Option<&'e str>| text.map_or(ValueRef::Null, ValueRef::Text);
        let to_row_values = |event: StoredEvent<'e>| {
            Ok([
                ValueRef::Int(event.seq),
                encode_text(event.alert_id),
                encode_text(event.topic),
                ValueRef::Text(std::str::from_utf8(event.body)?),
                ValueRef::Blob(event.hash),
                encode_text(event.texts),
            ])
        };
        let rows = events.map(to_row_values).collect::<Result<Vec<_>>>()?;
        if let Some([ValueRef::Int(seq), .., ValueRef::Blob(hash), _]) = rows.last() {
            self.tx.audit_head.replace(Some((*seq, hash.to_vec())));
        }
        self.tx.insert_rows("audit", &rows)
    }

    /// The last event must be the record of the erasure that does this.
    pub fn replace_event_texts(&self, seq: i64, body: &str, texts: &str) -> Result<()> {
        self.tx.execute("UPDATE audit SET body = ?2, texts = ?3 WHERE seq = ?1", params![seq, body, texts])
    }
}
