//! Plants a confirmed fraud two links from each of ten alerts, and counts those that the tool loop reaches.

use std::fmt::Write;
use std::time::Instant;

use crate::support::environment::TestEnvironment;

#[derive(Debug, Clone, Copy)]
enum Link {
    Device,
    Card,
    Email,
    /// A transfer away from the alert's customer.
    Sent,
    Received,
}

/// The link from the alert's customer to the middle one, and from that to the customer with the fraud.
const PATHS: [(Link, Link); 10] = {
    use Link::{Card, Device, Email, Received, Sent};
    [
        (Device, Device),
        (Sent, Sent),
        (Device, Sent),
        (Sent, Device),
        (Card, Email),
        (Email, Card),
        (Received, Sent),
        (Sent, Received),
        (Email, Device),
        (Received, Card),
    ]
};

#[derive(Default)]
struct PlantedData {
    payment_rows: String,
    payment_count: usize,
}

impl PlantedData {
    /// `entities` are the device, card and e-mail address. Returns the payment's id.
    fn add_payment(&mut self, customer: &str, payee: &str, entities: [&str; 3], is_fraud: bool) -> String {
        self.payment_count += 1;
        let (count, outcome) = (self.payment_count, if is_fraud { "true,2026-12-20" } else { "," });
        let (day, amount, entities) = (1 + count % 14, 40 + count * 7 % 900, entities.join(","));
        writeln!(
            self.payment_rows,
            "PAY-{count},{customer},2026-12-{day:02}T10:00:00Z,{amount},EUR,{payee},{entities},{outcome}"
        )
        .unwrap();
        format!("PAY-{count}")
    }

    /// Returns the entities that `from` shares with `to`.
    fn add_link(&mut self, link: Link, from: &str, to: &str) -> [String; 3] {
        let (device, card, email) = (format!("DEV-{to}"), format!("CARD-{to}"), format!("{to}@example.com"));
        let entities = match link {
            Link::Device => [device, String::new(), String::new()],
            Link::Card => [String::new(), card, String::new()],
            Link::Email => [String::new(), String::new(), email],
            Link::Sent | Link::Received => Default::default(),
        };
        let payments = match link {
            Link::Sent => [(from, to), (to, "SHOP")],
            Link::Received => [(to, from), (from, "SHOP")],
            _ => [(from, "SHOP"), (to, "SHOP")],
        };
        for (customer, payee) in payments {
            self.add_payment(customer, payee, entities.each_ref().map(String::as_str), false);
        }
        entities
    }
}

/// Each alert also has up to two transfer partners that lead only to customers without a fraud.
pub fn measure_leads(env: &TestEnvironment, model_arguments: &[&str]) {
    let (mut data, mut alert_rows) = (PlantedData::default(), String::new());
    for (index, (first_link, second_link)) in PATHS.into_iter().enumerate() {
        let [customer, middle, culprit] = ["ACC", "MID", "END"].map(|prefix| format!("{prefix}-{index}"));
        for decoy in (0..index % 3).map(|number| format!("DECOY-{index}-{number}")) {
            data.add_link(Link::Sent, &customer, &decoy);
            data.add_link(Link::Device, &decoy, &format!("{decoy}-B"));
        }
        let entities = data.add_link(first_link, &customer, &middle);
        data.add_link(second_link, &middle, &culprit);
        data.add_payment(&culprit, "OTHER-SHOP", ["", "", ""], true);
        let payment_id = data.add_payment(&customer, "SHOP", entities.each_ref().map(String::as_str), false);
        writeln!(alert_rows, "LEAD-{index},{customer},{payment_id}").unwrap();
    }
    let header = "txn_id,customer_id,at,amount,currency,payee_id,device_id,card_id,email,is_fraud,outcome_at";
    env.import_text("planted_payments.csv", &format!("{header}\n{}", data.payment_rows));
    env.import_text("planted_alerts.csv", &format!("alert_id,customer_id,txn_id\n{alert_rows}"));
    let (mut reached_count, start_time) = (0, Instant::now());
    for (index, path) in PATHS.iter().enumerate() {
        let alert = format!("LEAD-{index}");
        env.run_ok(&[&["triage", &alert], model_arguments].concat());
        let is_reached =
            env.get_case(&alert)["model"]["leads"].to_string().contains(&format!("2 links away: END-{index} "));
        eprintln!("  {} {alert} {path:?}", if is_reached { "ok  " } else { "MISS" });
        reached_count += usize::from(is_reached);
    }
    let mean_seconds = start_time.elapsed().as_secs_f64() / PATHS.len() as f64;
    println!("leads: the fraud was reached in {reached_count} of {} cases; {mean_seconds:.0} s each", PATHS.len());
}
