//! The files that the baselines read: card payments and alerts in the layout of the Handbook data set.

use std::io::{Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use triagedesk::domain::time::{Time, TimeDelta};

use crate::comparison::run_baseline;
use crate::support::environment::TestEnvironment;

/// As in `plain_feed.py`. A week of payments follows it.
const FEED_START: &str = "2018-08-08";
const FILE_NAMES: [&str; 2] = ["transactions.csv.gz", "alerts.csv"];

/// Splits the CSV `text` into the rows before `FEED_START` and the rest, each with the header.
fn split_at_feed_start(text: &str, time_column: usize) -> [String; 2] {
    let (header, rows) = text.split_once('\n').unwrap();
    let (earlier, later): (Vec<_>, Vec<_>) =
        rows.lines().partition(|row| row.split(',').nth(time_column) < Some(FEED_START));
    [earlier, later].map(|rows| format!("{header}\n{}\n", rows.join("\n")))
}

/// Writes 500,000 payments of 6,000 customers to 2,000 payees. Low ids are the busiest. The last month has the alerts.
pub fn generate_card_set(directory: &Path) {
    const PAYMENT_COUNT: i64 = 500_000;
    let (mut rng, start): (_, Time) = (fastrand::Rng::with_seed(4), "2018-05-07T00:00:00Z".parse().unwrap());
    let mut payments = "txn_id,at,customer_id,payee_id,amount,is_fraud\n".to_owned();
    let mut alerts = "alert_id,txn_id,raised_at,customer_id,payee_id,amount,currency\n".to_owned();
    for n in 0..PAYMENT_COUNT {
        let at = start + TimeDelta::seconds(n * 100 * 86_400 / PAYMENT_COUNT);
        let [customer, payee] = [6000.0, 2000.0].map(|count: f64| (rng.f64().powf(1.5) * count) as u32);
        let is_fraud = rng.u8(..200) == 0;
        let amount = f64::from(10 + customer % 90) * (0.3 + rng.f64()) * if is_fraud { 6.0 } else { 1.0 };
        let time_text = at.format(&jiff::tz::TimeZone::UTC, "%Y-%m-%d %H:%M:%S");
        payments += &format!("{n},{time_text},{customer},{payee},{amount:.2},{}\n", u8::from(is_fraud));
        if n > PAYMENT_COUNT * 7 / 10 && (is_fraud || rng.u8(..30) == 0) {
            alerts += &format!("A{n},{n},{at},{customer},{payee},{amount:.2},EUR\n");
        }
    }
    let file = std::fs::File::create(directory.join(FILE_NAMES[0])).unwrap();
    GzEncoder::new(file, Compression::default()).write_all(payments.as_bytes()).unwrap();
    std::fs::write(directory.join(FILE_NAMES[1]), alerts).unwrap();
}

pub struct CardSet {
    pub payments_path: String,
    pub alerts_path: String,
    earlier_payments: String,
    earlier_alerts: String,
    /// The payments from `FEED_START`, as CSV.
    pub last_week: String,
}

impl CardSet {
    /// `directory` must contain `FILE_NAMES`.
    pub fn read(directory: &Path) -> Self {
        let [payments_path, alerts_path] =
            FILE_NAMES.map(|name| std::path::absolute(directory.join(name)).unwrap().display().to_string());
        let (file, mut payments) = (std::fs::File::open(&payments_path).unwrap(), String::new());
        flate2::read::GzDecoder::new(file).read_to_string(&mut payments).unwrap();
        let [earlier_payments, last_week] = split_at_feed_start(&payments, 1);
        let [earlier_alerts, _] = split_at_feed_start(&std::fs::read_to_string(&alerts_path).unwrap(), 2);
        Self { payments_path, alerts_path, earlier_payments, earlier_alerts, last_week }
    }

    /// Imports and scores all that precedes the last week.
    pub fn load_history(&self, env: TestEnvironment) -> TestEnvironment {
        env.run_ok(&["import", &env.write_file("history.csv", &self.earlier_payments), "--currency", "EUR"]);
        env.import_text("alerts.csv", &self.earlier_alerts);
        env.run_ok(&["triage"]);
        env
    }

    /// Returns the payments per second that `plain_feed.py` stores, and that it stores and scores.
    pub fn measure_baseline_rates(&self) -> [f64; 2] {
        run_baseline("plain_feed.py", &[&self.payments_path], ["stored_per_second", "scored_per_second"])
    }
}
