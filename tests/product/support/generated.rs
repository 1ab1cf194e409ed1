//! Seeded records of every kind, for property tests.

use fastrand::Rng;

use super::environment::TestEnvironment;

const CUSTOMER_COUNT: usize = 25;

pub const PAYMENT_COUNT: usize = 600;

/// A header and its rows.
pub type Table = (&'static str, Vec<String>);

/// Generates card payments and transfers, later versions of some of them, customers, outcomes and alerts.
pub fn generate_tables(rng: &mut Rng) -> Vec<Table> {
    let [mut payments, mut outcomes, mut alerts] = [(); 3].map(|()| Vec::new());
    for n in 0..PAYMENT_COUNT {
        // Whole hours, so that many payments have equal times.
        let (customer, at) = (rng.usize(..CUSTOMER_COUNT), 1_780_000_000 + rng.i64(0..24 * 40) * 3600);
        let (payee, card) = match rng.bool() {
            true => (format!("C{}", rng.usize(..CUSTOMER_COUNT)), String::new()),
            false => (format!("SHOP{}", rng.u8(..30)), format!("K{customer}")),
        };
        let amount = rng.u32(10..90) * if rng.u8(..15) == 0 { 30 } else { 1 };
        let (device, ip) = (customer + rng.usize(..20) / 18, rng.u8(..60));
        let format_version = |status, ip, updated_at| {
            format!("T{n},C{customer},{at},{amount},EUR,{payee},{card},D{device},203.0.113.{ip},{status},{updated_at}")
        };
        payments.push(format_version("pending", ip, at));
        payments.extend((rng.u8(..6) == 0).then(|| format_version("declined", ip, at + 60)));
        outcomes.extend((rng.u8(..8) == 0).then(|| format!("T{n},{},{}", rng.bool(), at + 86_400)));
        let is_on_receiver = payee.starts_with('C') && rng.bool();
        let alerted_customer = if is_on_receiver { payee } else { format!("C{customer}") };
        alerts.extend((rng.u8(..6) == 0).then(|| format!("A{n},{alerted_customer},T{n}")));
    }
    let customers = (0..CUSTOMER_COUNT).map(|n| format!("C{n},Name {n},+4477009001{:02}", rng.u8(..12))).collect();
    vec![
        ("txn_id,customer_id,at,amount,currency,payee_id,card_id,device_id,ip_address,status,updated_at", payments),
        ("customer_id,name,phone", customers),
        ("txn_id,is_fraud,outcome_at", outcomes),
        ("alert_id,customer_id,txn_id", alerts),
    ]
}

/// Returns the score of each alert, then the point-in-time score of each payment.
pub fn list_scores(env: &TestEnvironment) -> Vec<String> {
    env.run_ok(&["triage"]);
    env.run_ok(&["policy", "backtest", "--scores", "scores.csv"]);
    let rows = env.run_json(&["queue"]).into_iter();
    let mut scores = Vec::from_iter(rows.map(|row| format!("{} {}", row["alert_id"], row["score"])));
    scores.extend(std::fs::read_to_string(env.resolve_path("scores.csv")).unwrap().lines().map(str::to_owned));
    scores.sort();
    scores
}
