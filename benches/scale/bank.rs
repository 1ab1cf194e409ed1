//! Deterministic synthetic data. Customer 0 makes 1% of the payments, payee 0 receives 10%, and device 0 is shared by
//! thousands of customers.

use std::io::{BufWriter, Write};
use std::ops::Range;

use triagedesk::audit;
use triagedesk::clock::Clock;
use triagedesk::domain::case::Status;
use triagedesk::domain::case_result::CaseResult;
use triagedesk::domain::decision::{Choice, Decision, DecisionPayload, Verdict};
use triagedesk::domain::event::{Actor, EventPayload, Stage};
use triagedesk::domain::time::{Time, TimeDelta};
use triagedesk::domain::timeline::{Label, LabelSource};
use triagedesk::storage::{ProjectionWriter, WorkflowState, Workload};

use crate::support::environment::TestEnvironment;

const HISTORY_DURATION: TimeDelta = TimeDelta::days(180);
const PAYMENT_HEADER: &str = "txn_id,customer_id,at,amount,currency,payee_id,country,device_id,card_id,card_present";

pub struct SyntheticBank {
    pub env: TestEnvironment,
    pub payment_count: u64,
    pub open_alert_count: u64,
    pub decided_alert_count: u64,
}

pub fn generate_customer_name(customer: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(customer);
    let mut generate_syllable =
        || [b"bdfghklmnprstvwz".as_slice(), b"aeiou"].map(|alphabet| char::from(alphabet[rng.usize(..alphabet.len())]));
    let mut generate_word = |syllable_count| (0..syllable_count).flat_map(|_| generate_syllable()).collect::<String>();
    format!("{} {}", generate_word(2), generate_word(4))
}

impl SyntheticBank {
    pub fn new(env: TestEnvironment, size: f64) -> Self {
        let payment_count = (size * 1e7) as u64;
        Self { env, payment_count, open_alert_count: payment_count / 100, decided_alert_count: payment_count / 10 }
    }

    /// Returns the size of the SQLite file in bytes, or `None` on PostgreSQL.
    pub fn get_database_size(&self) -> Option<u64> {
        std::fs::metadata(&self.env.db_location).ok().map(|file| file.len())
    }

    pub fn get_payment_time(&self, payment_index: u64) -> Time {
        "2026-01-01T00:00:00Z".parse::<Time>().unwrap()
            + TimeDelta::seconds(
                (HISTORY_DURATION.as_days() * 86_400.0 * payment_index as f64 / self.payment_count as f64) as i64,
            )
    }

    /// Returns the customer index and CSV row of payment `n`. If `n >= payment_count`, its customer and payee are new.
    fn generate_payment(&self, n: u64) -> (u64, String) {
        let (mut rng, customer_count) = (fastrand::Rng::with_seed(n), self.payment_count / 50);
        let id_offset = if n < self.payment_count { 0 } else { self.payment_count };
        let customer = id_offset + if rng.u8(..100) == 0 { 0 } else { rng.u64(1..customer_count) };
        let payee = id_offset
            + if rng.u8(..10) == 0 { 0 } else { 1 + (customer * 7 + rng.u64(..12).pow(3)) % (customer_count / 4) };
        let device = id_offset + if rng.u16(..2000) == 0 { 0 } else { 1 + customer };
        let is_anomalous = rng.u8(..40) == 0;
        let amount = (20 + customer % 180) as f64 * (0.5 + rng.f64()) * if is_anomalous { 12.0 } else { 1.0 };
        let country = if is_anomalous { "SG" } else { "AU" };
        (
            customer,
            format!(
                "T{n},C{customer},{},{amount:.2},AUD,P{payee},{country},D{device},K{customer},{}",
                // An import rejects a time that is more than a year ahead.
                self.get_payment_time(n.min(self.payment_count + n % self.payment_count)),
                !is_anomalous
            ),
        )
    }

    fn write_csv(&self, name: &str, header: &str, rows: impl Iterator<Item = String>) -> String {
        let mut file = BufWriter::new(std::fs::File::create(self.env.resolve_path(name)).unwrap());
        [header.to_owned()].into_iter().chain(rows).for_each(|row| writeln!(file, "{row}").unwrap());
        // Sync now, so that kernel writeback does not overlap with a measurement.
        file.into_inner().unwrap().sync_all().unwrap();
        name.to_owned()
    }

    pub fn write_payments_file(&self, payment_indices: Range<u64>) -> String {
        self.write_csv("payments.csv", PAYMENT_HEADER, payment_indices.map(|n| self.generate_payment(n).1))
    }

    /// Writes 50,000 of the latest payments with new ids, so that importing them appends to existing timelines.
    pub fn write_feed_file(&self, run: u8) -> String {
        let latest_indices = (self.payment_count.saturating_sub(50_000)..self.payment_count).cycle().take(50_000);
        let format_row = |(copy, n)| format!("U{run}-{copy}{}", self.generate_payment(n).1);
        self.write_csv("payments.csv", PAYMENT_HEADER, latest_indices.enumerate().map(format_row))
    }

    /// Writes one transfer for every 50 payments, over the last 30 days. A tenth of the customers make and receive
    /// them, ten each way on average. Returns the file, and a file with alerts `R0`, `R1`, … on the earliest.
    pub fn write_transfer_files(&self, alert_count: u64) -> [String; 2] {
        let (transfer_count, mut rng) = (self.payment_count / 50, fastrand::Rng::with_seed(0));
        let parties = Vec::from_iter((0..transfer_count).map(|_| [(); 2].map(|()| rng.u64(1..=transfer_count / 10))));
        let format_transfer = |(n, [payer, receiver]): (u64, &[u64; 2])| {
            let at = self.get_payment_time(self.payment_count * 5 / 6 + n * 50 / 6);
            format!("X{n},C{payer},{at},{},AUD,C{receiver}", rng.u32(500..5000))
        };
        let format_alert = |n: u64| format!("R{n},C{},X{n}", parties[n as usize][0]);
        [
            self.write_csv(
                "transfers.csv",
                "txn_id,customer_id,at,amount,currency,payee_id",
                (0..).zip(&parties).map(format_transfer),
            ),
            self.write_csv("alerts.csv", "alert_id,customer_id,txn_id", (0..alert_count).map(format_alert)),
        ]
    }

    /// Writes one row per customer, with mostly unique names.
    pub fn write_customers_file(&self) -> String {
        let format_row = |customer| format!("C{customer},{},AU", generate_customer_name(customer));
        self.write_csv("customers.csv", "customer_id,name,home_country", (0..self.payment_count / 50).map(format_row))
    }

    pub fn write_alerts_file(&self, payment_indices: impl Iterator<Item = u64>) -> String {
        self.write_csv(
            "alerts.csv",
            "alert_id,customer_id,txn_id,rule",
            payment_indices.map(|n| format!("A{n},C{},T{n},RULE_{}", self.generate_payment(n).0, n % 7)),
        )
    }

    pub fn iter_decided_payments(&self) -> impl Iterator<Item = u64> + use<> {
        (0..self.decided_alert_count).map(|n| n * 9)
    }

    pub fn iter_open_payments(&self) -> impl Iterator<Item = u64> + use<> {
        let last_index = self.payment_count - 1;
        (0..self.open_alert_count).rev().map(move |n| last_index - n * 5)
    }

    /// Writes decisions directly to storage, because a million confirmations through the gate would take an hour.
    #[allow(clippy::disallowed_methods)]
    pub fn insert_historical_decisions(&self) {
        let (storage, payment_indices) = (self.env.open_storage(), self.iter_decided_payments().collect::<Vec<_>>());
        storage.set_workload(Workload::Bulk).unwrap();
        let (current_user, now) = (storage.get_current_user().unwrap(), Clock::System.now());
        for batch in payment_indices.chunks(20_000) {
            let insert_batch = |tx: &triagedesk::storage::WriteTransaction| {
                let mut projection = ProjectionWriter::new(tx, now)?;
                for n in batch {
                    let row = tx.queue().require_row(&format!("A{n}").as_str().into(), now)?;
                    let (score, is_fraud) = (row.score.unwrap(), row.score > Some(50) && n % 4 == 0);
                    let verdict = if is_fraud { Verdict::Fraud } else { Verdict::Genuine };
                    let payload = DecisionPayload {
                        choice: Choice::Override,
                        verdict: Some(verdict),
                        revision: row.revision,
                        score,
                        newest_revision: None,
                        recommendation: row.recommendation.unwrap(),
                        actions: Vec::new(),
                        reason: Some("generated".into()),
                        note: None,
                        summary: String::new(),
                        pending_actions: None,
                        first_approval_id: None,
                        undone_decision_id: None,
                        batch_id: None,
                    };
                    let id = audit::record_event(
                        tx,
                        now,
                        Some(&row.alert_id),
                        Stage::Gate,
                        &Actor::User(current_user.clone()),
                        &EventPayload::Decision(payload.clone()),
                    )?;
                    let decision =
                        Decision { id, alert_id: row.alert_id.clone(), at: now, actor: current_user.clone(), payload };
                    tx.decisions_mut().append_decision(&decision)?;
                    let workflow_state = WorkflowState {
                        status: Status::Closed,
                        tag: Some(verdict.to_string()),
                        last_decision: Some(id),
                        ..WorkflowState::from(&row)
                    };
                    tx.queue_mut().set_workflow_state(&row.alert_id, &workflow_state)?;
                    projection.set_case_result(
                        &row.alert_id,
                        CaseResult::from_decisions(&[decision], &row.actions).as_ref(),
                        Some(Label {
                            is_fraud,
                            known_at: row.raised_at + TimeDelta::days(7),
                            source: LabelSource::Decision,
                        }),
                    )?;
                }
                projection.flush()
            };
            storage.write(insert_batch).unwrap();
        }
    }
}
