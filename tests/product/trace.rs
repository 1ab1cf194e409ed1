//! `trace` and the Money tab.

use std::collections::BTreeMap;

use serde_json::Value;
use triagedesk::casework::{TraceSubject, load_trace};
use triagedesk::features::{FlowDirection, Tracer};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::ring::TRANSFER_HEADER;
use crate::support::terminal::{DOWN, ESC};

test_both_backends!(trace_follows_the_ring_in_both_directions);

/// Returns each flow as `direction hop from to amount count`.
fn list_flows(env: &TestEnvironment, args: &[&str]) -> Vec<String> {
    let format_flow = |flow: &Value| {
        ["direction", "hop", "from", "to", "amount", "count"]
            .map(|key| flow[key].to_string().replace('"', ""))
            .join(" ")
    };
    env.run_json(&[&["trace"], args].concat()).iter().map(format_flow).collect()
}

fn trace_follows_the_ring_in_both_directions(env: &TestEnvironment) {
    let expected_flows = ["out 1 V1 M1 1000.00 1", "out 2 M1 M3 3000.00 1", "out 3 M3 EXCHANGE 9500.00 1"];
    assert_eq!(list_flows(env.load_ring(), &["V1"]), expected_flows);
    assert_eq!(list_flows(env, &["V1", "--hops", "2"]), expected_flows[..2]);
    assert_contains(
        &env.run(&["trace", "V1", "--hops", "2", "--json"]).stderr,
        "1 account not followed: at the hop limit",
    );
    let sources = list_flows(env, &["M3"]);
    assert_eq!(sources[..3], ["in 1 M1 M3 3000.00 1", "in 1 M2 M3 7000.00 1", "in 2 V1 M1 1000.00 1"]);
    assert_eq!(sources.len(), 7);
    // V1 paid a tenth of the ring's money.
    let text = env.run_ok(&["trace", "A-V1"]);
    assert_contains(&text, "Can be held: about 50.00 GBP still in M3");
    assert_contains(&text, "Can only be recalled: about 950.00 GBP sent to EXCHANGE");
    assert_contains(&env.run_expecting_failure(&["trace", "NOBODY"]), "there is no customer or alert NOBODY");
}

#[test]
fn trace_skips_earlier_and_declined_payments_and_stops_at_a_pending_one() {
    let env = TestEnvironment::new_sqlite();
    env.import_text(
        "payments.csv",
        &format!(
            "{TRANSFER_HEADER},status\nT0,M,2026-03-01T09:00:00Z,700,GBP,BEFORE,settled\n\
             TV,V,2026-03-01T10:00:00Z,1000,GBP,M,settled\nT2,M,2026-03-01T11:00:00Z,1000,GBP,REFUSED,declined\n\
             T3,M,2026-03-01T12:00:00Z,600,GBP,N,pending\nT4,N,2026-03-01T13:00:00Z,600,GBP,LATER,settled\n"
        ),
    );
    assert_eq!(list_flows(&env, &["V"]), ["out 1 V M 1000.00 1", "out 2 M N 600.00 1"]);
    assert_contains(&env.run_ok(&["trace", "V"]), "Can be held: 600.00 GBP pending to N");
}

#[test]
fn trace_reports_a_hub_as_a_cut() {
    let env = TestEnvironment::new_sqlite();
    let hub_payments = String::from_iter((0..250).map(|n| format!("\nTH{n},HUB,2026-03-02T08:00:00Z,900,GBP,E{n}")));
    env.import_transfers(&format!("TV,V,2026-03-01T10:00:00Z,1000,GBP,HUB{hub_payments}"));
    assert_eq!(list_flows(&env, &["V"]), ["out 1 V HUB 1000.00 1"]);
    assert_contains(&env.run_ok(&["trace", "V"]), "Cut: 1 account not followed: too busy");
}

#[test]
fn traced_money_is_conserved_and_moves_forward_in_time() {
    let (env, mut rng) = (TestEnvironment::new_sqlite(), fastrand::Rng::with_seed(20));
    let amounts = Vec::from_iter((0..400).map(|_| rng.u32(100..5000)));
    let (mut payments, mut alerts) = (String::new(), "alert_id,customer_id,txn_id\n".to_owned());
    for (n, amount) in amounts.iter().enumerate() {
        let (payer, offset) = (rng.u8(..30), rng.u8(1..36));
        let at = format!("2026-03-{:02}T{:02}:{:02}:00Z", rng.u8(1..15), rng.u8(..24), rng.u8(..60));
        payments += &format!("T{n},C{payer},{at},{amount},GBP,C{}\n", (payer + offset) % 36);
        alerts += &format!("A{n},C{payer},T{n}\n");
    }
    env.import_transfers(&payments).import_text("alerts.csv", &alerts);
    let storage = env.open_storage();
    let mut max_hop = 0;
    for (n, amount) in amounts.iter().enumerate().take(100) {
        let subject = TraceSubject::Alert(format!("A{n}").as_str().into());
        let trace = storage
            .read(|db| {
                load_trace(&Tracer { db, rates: &db.policies().get_current()?.rules.rates, max_hop: 4 }, &subject)
            })
            .unwrap()
            .trace;
        let held_amount: f64 = trace.holdings.iter().map(|holding| holding.money.amount.to_f64()).sum();
        assert!((held_amount - f64::from(*amount)).abs() < 0.5, "A{n}: {held_amount} of {amount}");
        let flows = Vec::from_iter(trace.flows.iter().filter(|flow| flow.direction == FlowDirection::Out));
        let mut arrival_times = BTreeMap::new();
        for transfer in flows.iter().map(|flow| flow.get_first()) {
            let at = arrival_times.entry(&transfer.to).or_insert(transfer.at);
            *at = transfer.at.min(*at);
        }
        for flow in flows.iter().filter(|flow| flow.hop > 1) {
            assert!(arrival_times[&flow.get_first().from] <= flow.get_first().at, "A{n}: {flow:?}");
            max_hop = max_hop.max(flow.hop);
        }
    }
    assert_eq!(max_hop, 4);
}

#[test]
fn enter_moves_along_the_flow_and_esc_returns() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_ring().start_console(&[]);
    console.select_alert("A-V1").send_keys("m").wait_for_text("passed on 100% in 3h").send_keys(DOWN).send_keys("\r");
    console.wait_for_text("Money of M1").wait_for_text("V2").send_keys(ESC).wait_for_text_absent("Money of M1");
    console.wait_for_text("about 950.00 GBP");
}
