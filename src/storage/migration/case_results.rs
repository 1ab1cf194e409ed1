//! Fills the columns of the queue that the report reads.

use anyhow::Result;

use crate::domain::case_result::CaseResult;
use crate::domain::ids::AlertId;
use crate::domain::timeline::{Label, get_imported_label};
use crate::storage::sql::params;
use crate::storage::transaction::WriteTransaction;

pub(super) fn fill_case_results(tx: &WriteTransaction) -> Result<()> {
    tx.decisions().for_each_decided_alert(tx.now(), |decisions, row| {
        let Some(row) = row else { return Ok(()) };
        let Some(result) = CaseResult::from_decisions(decisions, &row.actions) else { return Ok(()) };
        let label = tx.queue().get_previous_state(&row.alert_id)?.and_then(|state| state.decision_label);
        tx.queue_mut().set_case_result(&row.alert_id, Some(&result), label)
    })?;
    let mut outcomes = Vec::<(AlertId, bool)>::new();
    tx.for_each_row("SELECT alert_id, labels FROM queue WHERE labelled_at IS NOT NULL", &[], |row| {
        let (alert_id, labels): (_, Vec<Label>) = (row.take()?, row.take_json()?);
        outcomes.extend(get_imported_label(&labels).map(|label| (alert_id, label.is_fraud)));
        Ok(())
    })?;
    for (alert_id, is_fraud) in outcomes {
        tx.execute("UPDATE queue SET outcome = ?2 WHERE alert_id = ?1", params![alert_id, is_fraud])?;
    }
    let sql = "UPDATE queue SET is_void = 1 WHERE alert_id IN (SELECT alert_id FROM alert LEFT JOIN txn ON txn.txn_id = alert.txn_id
               WHERE coalesce(alert.status, txn.status) IN ('declined', 'cancelled'))";
    tx.execute(sql, &[])
}
