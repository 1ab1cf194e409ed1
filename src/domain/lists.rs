//! Block, watch and allow lists.

use serde::{Deserialize, Serialize};

use super::entities::NamedEntity;
use super::ids::UserName;
use super::named_enum;
use super::time::Time;
use super::timeline::Entity;

named_enum! { ListKind as "snake_case" { Block, Watch, Allow } }

impl ListKind {
    /// True if a change to this list must pass the gate.
    pub fn needs_confirmation(self) -> bool {
        self != Self::Watch
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListEntry {
    pub list: ListKind,
    pub kind: String,
    pub value: String,
    #[serde(rename = "key")]
    pub entity: Entity,
    pub reason: String,
    pub author: UserName,
    pub added_at: Time,
    pub expires_at: Option<Time>,
}

impl ListEntry {
    pub fn to_named_entity(&self) -> NamedEntity {
        NamedEntity { kind: self.kind.clone(), value: self.value.clone(), entity: self.entity.clone() }
    }

    pub fn is_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now)
    }

    pub fn format_expiry(&self) -> String {
        let format_time = |at: Time| at.format(&jiff::tz::TimeZone::UTC, "until %Y-%m-%d %H:%M UTC");
        self.expires_at.map_or("no expiry".to_owned(), format_time)
    }

    /// Example: `block payee M-7: chargebacks (ana, 2026-12-14, no expiry)`.
    pub fn format_description(&self) -> String {
        let Self { list, kind, value, reason, author, .. } = self;
        let details = format!("{author}, {}, {}", self.added_at.format_date(), self.format_expiry());
        format!("{list} {kind} {value}: {reason} ({details})")
    }
}

/// A list that one of a case's entities is on. Evidence holds no entity value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListMatch {
    pub list: ListKind,
    pub kind: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ListChange {
    Add(ListEntry),
    Remove(ListEntry),
}

impl ListChange {
    pub fn get_entry(&self) -> &ListEntry {
        let (Self::Add(entry) | Self::Remove(entry)) = self;
        entry
    }

    /// Example: `Add payee M-7 to the block list, no expiry`.
    pub fn format_description(&self) -> String {
        let entry @ ListEntry { list, kind, value, .. } = self.get_entry();
        match self {
            Self::Add(_) => format!("Add {kind} {value} to the {list} list, {}", entry.format_expiry()),
            Self::Remove(_) => format!("Remove {kind} {value} from the {list} list"),
        }
    }
}
