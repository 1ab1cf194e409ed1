//! A small mule ring among ordinary payments.

use serde_json::Value;

use super::environment::TestEnvironment;

pub const TRANSFER_HEADER: &str = "txn_id,customer_id,at,amount,currency,payee_id";
/// Each victim pays one of two mules, who pass the money to a third. That one keeps 500 and pays the rest out.
const RING_TRANSFERS: &str = "\
TV1,V1,2026-03-01T10:00:00Z,1000,GBP,M1
TV2,V2,2026-03-01T11:00:00Z,2000,GBP,M1
TV3,V3,2026-03-01T10:30:00Z,3000,GBP,M2
TV4,V4,2026-03-01T11:30:00Z,4000,GBP,M2
TM1,M1,2026-03-01T13:00:00Z,3000,GBP,M3
TM2,M2,2026-03-01T14:00:00Z,7000,GBP,M3
TM3,M3,2026-03-02T09:00:00Z,9500,GBP,EXCHANGE";
pub const RING_ALERT_IDS: [&str; 7] = ["A-M1", "A-M2", "A-M3", "A-V1", "A-V2", "A-V3", "A-V4"];

impl TestEnvironment {
    pub fn import_transfers(&self, rows: &str) -> &Self {
        self.import_text("transfers.csv", &format!("{TRANSFER_HEADER}\n{rows}\n"));
        self
    }

    /// Raises the alert `A-X` on the payment `TX` for each customer `X` in `customer_ids`, and scores it.
    pub fn raise_alerts(&self, customer_ids: &str) -> &Self {
        let rows = String::from_iter(customer_ids.split(' ').map(|id| format!("A-{id},{id},T{id}\n")));
        self.import_text("alerts.csv", &format!("alert_id,customer_id,txn_id\n{rows}"));
        self.run_ok(&["triage"]);
        self
    }

    /// Imports the ring, and a shop with 60 customers. Two of those have the alerts `A-C1` and `A-C2`.
    pub fn load_ring(&self) -> &Self {
        let purchases =
            String::from_iter((0..60).map(|n| format!("\nTC{n},C{n},2026-03-01T09:{n:02}:00Z,25,GBP,SHOP")));
        self.import_transfers(&format!("{RING_TRANSFERS}{purchases}")).raise_alerts("V1 V2 V3 V4 M1 M2 M3 C1 C2")
    }

    /// Returns the sorted alert ids of each group, joined by spaces. The groups are sorted too.
    pub fn list_groups(&self) -> Vec<String> {
        let format_group = |group: &Value| {
            let mut ids = Vec::from_iter(group["alert_ids"].as_array().unwrap().iter().filter_map(Value::as_str));
            ids.sort_unstable();
            ids.join(" ")
        };
        let mut groups = Vec::from_iter(self.run_json(&["investigations"]).iter().map(format_group));
        groups.sort();
        groups
    }
}
