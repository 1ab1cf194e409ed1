//! The customers whose data must be kept.

use anyhow::Result;

use super::macros::declare_repository;
use crate::domain::erasure::LegalHolds;
use crate::domain::ids::CustomerId;
use crate::storage::sql::params;

declare_repository!(LegalHoldRepository, legal_holds, LegalHoldRepositoryMut, legal_holds_mut);

impl LegalHoldRepository<'_> {
    pub fn list_holds(&self) -> Result<LegalHolds> {
        let holds = self.db.query_all("SELECT * FROM legal_hold", &[], |row| Ok((row.take()?, row.take()?)))?;
        Ok(LegalHolds(holds.into_iter().collect()))
    }
}

impl LegalHoldRepositoryMut<'_> {
    pub fn insert_hold(&self, customer: &CustomerId, seq: i64) -> Result<()> {
        self.tx.execute("INSERT INTO legal_hold VALUES (?1, ?2)", params![customer, seq])
    }

    pub fn delete_hold(&self, customer: &CustomerId) -> Result<()> {
        self.tx.execute("DELETE FROM legal_hold WHERE customer_id = ?1", params![customer])
    }
}
