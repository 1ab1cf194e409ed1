//! Suggested groups of alerts, and the commands that change them.

use std::cell::Cell;
use std::collections::BTreeSet;

use triagedesk::casework::{CaseCommand, InvestigationCommand};
use triagedesk::domain::filter::{QueueFilter, Sort, View};
use triagedesk::domain::ids::AlertId;
use triagedesk::domain::time::TimeDelta;
use triagedesk::pipeline::update_groups;
use triagedesk::storage::{PageCursor, QueueQuery, Storage, Workload};

use crate::support::analyst::{approve_alert, run_case_command};
use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::ring::RING_ALERT_IDS;

test_both_backends!(
    ring_is_one_group_and_a_shop_joins_nothing,
    manual_changes_survive_new_suggestions,
    grouped_queue_covers_each_listed_alert_once
);

fn build_alert_ids(ids: &str) -> Vec<AlertId> {
    ids.split(' ').map(AlertId::from).collect()
}

fn run_group_command(storage: &Storage, alert_id: &str, command: InvestigationCommand) -> anyhow::Result<String> {
    run_case_command(storage, alert_id, &CaseCommand::Investigation(command))
}

fn ring_is_one_group_and_a_shop_joins_nothing(env: &TestEnvironment) {
    assert_eq!(env.load_ring().list_groups(), [RING_ALERT_IDS.join(" ")]);
    let group = env.run_json(&["investigations"]).remove(0);
    assert_eq!(group["customer_ids"], serde_json::json!(["M1", "M2", "M3", "V1", "V2", "V3", "V4"]));
    assert_eq!((&group["status"], &group["totals"][0]["amount"]), (&"suggested".into(), &"29500.00".into()));
    assert_contains(&group["reasons"].to_string(), "transfers through M3");
}

#[test]
fn chain_crosses_an_account_without_an_alert_but_not_a_hub() {
    let env = TestEnvironment::new_sqlite();
    let hub_payments = String::from_iter((0..250).map(|n| format!("\nTH{n},HUB,2026-03-01T08:00:00Z,900,GBP,E{n}")));
    env.import_transfers(&format!(
        "TA,A,2026-03-01T10:00:00Z,1000,GBP,QUIET\nTQ,QUIET,2026-03-01T12:00:00Z,950,GBP,B\n\
         TB,B,2026-03-01T15:00:00Z,900,GBP,OUT1\nTC,C,2026-03-01T10:00:00Z,1000,GBP,HUB\n\
         THUB,HUB,2026-03-01T12:00:00Z,950,GBP,D\nTD,D,2026-03-01T15:00:00Z,900,GBP,OUT2{hub_payments}"
    ));
    assert_eq!(env.raise_alerts("A B C D HUB").list_groups(), ["A-A A-B"]);
}

#[test]
fn uncommon_device_links_alerts_and_a_common_one_does_not() {
    let env = TestEnvironment::new_sqlite();
    let format_row = |n| format!("TC{n},C{n},2026-03-01T10:00:00Z,50,GBP,{}\n", if n < 3 { "PHONE" } else { "KIOSK" });
    let rows = String::from_iter((0..40).map(format_row));
    env.import_text("payments.csv", &format!("txn_id,customer_id,at,amount,currency,device_id\n{rows}"));
    assert_eq!(env.raise_alerts("C0 C1 C10 C11").list_groups(), ["A-C0 A-C1"]);
    assert_contains(&env.run_ok(&["investigations"]), "linked by device PHONE");
}

fn manual_changes_survive_new_suggestions(env: &TestEnvironment) {
    let id = env.load_ring().run_json(&["investigations"])[0]["id"].clone();
    let storage = env.open_storage();
    run_group_command(&storage, "A-V1", InvestigationCommand::Split(build_alert_ids("A-V4"))).unwrap();
    run_group_command(&storage, "A-V1", InvestigationCommand::Merge(build_alert_ids("A-C1"))).unwrap();
    run_group_command(&storage, "A-V1", InvestigationCommand::Split(build_alert_ids("A-M2 A-V3"))).unwrap();
    env.import_transfers("TV5,V5,2026-03-01T11:40:00Z,800,GBP,M1").raise_alerts("V5");
    assert_eq!(env.list_groups(), ["A-C1 A-M1 A-M3 A-V1 A-V2 A-V5", "A-M2 A-V3"]);

    run_group_command(&storage, "A-M2", InvestigationCommand::Note("same phone".into())).unwrap();
    run_group_command(&storage, "A-V1", InvestigationCommand::Merge(build_alert_ids("A-M2 A-V3"))).unwrap();
    run_group_command(&storage, "A-V1", InvestigationCommand::Assign(Some("robin".into()))).unwrap();
    let groups = env.run_json(&["investigations"]);
    assert_eq!((groups.len(), &groups[0]["id"], &groups[0]["owner"]), (1, &id, &"robin".into()));
    assert_eq!(env.list_alert_ids("owner:robin").len(), 8);
    let mut console = env.start_console(&[]);
    console.select_alert("A-V2").send_keys("0").wait_for_text("History").wait_for_text("Note by");
    console.send_keys("g\r");
    console.wait_for_text("note: same phone").wait_for_text("removed 1 alert: A-V4").wait_for_text("assigned to robin");
    env.run_ok(&["audit", "verify"]);
}

/// Returns the alert ids that each row of the grouped queue stands for.
fn list_row_members(storage: &Storage) -> Vec<Vec<AlertId>> {
    let query =
        QueueQuery { view: View::Open, filter: QueueFilter::default(), sort: Sort::Loss, current_user: "x".into() };
    let cursor = (&PageCursor::First, &BTreeSet::new());
    let page = storage.read(|db| db.queue().get_grouped_page(&query, cursor, 100, db.now())).unwrap();
    assert_eq!(page.total, page.rows.len() as u64);
    let list_members = |row: &triagedesk::domain::case::QueueRow| {
        let group = row.investigation_id.and_then(|id| page.groups.get(&id));
        group.map_or_else(|| vec![row.alert_id.clone()], |group| group.alert_ids.clone())
    };
    page.rows.iter().map(list_members).collect()
}

fn grouped_queue_covers_each_listed_alert_once(env: &TestEnvironment) {
    env.adopt_policy("[[signal]]\nid = \"all\"\ntext = \"any\"\nwhen = [\"amount > 0 GBP\"]\nrecommend = \"FLAG\"");
    let mut rng = fastrand::Rng::with_seed(20);
    let rows = String::from_iter((0..40).map(|n| format!("N{n},C{},{},GBP\n", rng.u8(..12), rng.u8(1..9))));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency\n{rows}"));
    env.run_ok(&["triage"]);
    let storage = env.open_storage();
    let mut accepted_count = 0;
    for _ in 0..80 {
        let [alert, other, third] = [(); 3].map(|()| format!("N{}", rng.u8(..40)));
        let others = build_alert_ids(&format!("{other} {third}"));
        let result = match rng.u8(..7) {
            0 => approve_alert(&storage, &alert, false).map(drop),
            1 => run_case_command(&storage, &alert, &CaseCommand::Snooze(Some(storage.now() + TimeDelta::days(1))))
                .map(drop),
            2 => run_case_command(&storage, &alert, &CaseCommand::Snooze(None)).map(drop),
            3 => run_group_command(&storage, &alert, InvestigationCommand::Merge(others)).map(drop),
            4 => run_group_command(&storage, &alert, InvestigationCommand::Split(build_alert_ids(&alert))).map(drop),
            _ => update_groups(&storage, || true),
        };
        accepted_count += usize::from(result.is_ok());
        let query =
            QueueQuery { view: View::Open, filter: QueueFilter::default(), sort: Sort::Age, current_user: "x".into() };
        let page = storage.read(|db| db.queue().get_page(&query, &PageCursor::First, 100, db.now())).unwrap();
        let (mut expected_ids, mut covered_ids) =
            (Vec::from_iter(page.rows.into_iter().map(|row| row.alert_id)), list_row_members(&storage).concat());
        [&mut expected_ids, &mut covered_ids].into_iter().for_each(|ids| ids.sort());
        assert_eq!(covered_ids, expected_ids);
    }
    assert!(accepted_count > 50, "{accepted_count}");
}

#[test]
fn queue_orders_by_recommendation_and_then_by_the_total_expected_loss() {
    let env = TestEnvironment::new_sqlite();
    env.adopt_policy(
        "[[signal]]\nid = \"x\"\ntext = \"x\"\nwhen = [\"rule = X\"]\npoints = 200\n\
         [[signal]]\nid = \"tiny\"\ntext = \"x\"\nwhen = [\"amount < 5 GBP\"]\npoints = 100",
    );
    env.import_text(
        "alerts.csv",
        "alert_id,customer_id,amount,currency,rule\nTINY,A,1.99,GBP,X\nLARGE,B,900,GBP,X\n\
         PART-1,C,600,GBP,X\nPART-2,C,500,GBP,X\nREVIEWED,D,5000,GBP,Y\n",
    );
    env.run_ok(&["triage"]);
    env.list_groups();
    let expected_rows = ["PART-1 PART-2", "LARGE", "TINY", "REVIEWED"].map(build_alert_ids);
    assert_eq!(list_row_members(&env.open_storage()), expected_rows);
    assert_eq!(env.list_alert_ids("")[0], "TINY");
}

#[test]
fn console_selects_the_first_row_after_the_first_grouping() {
    let env = TestEnvironment::new_sqlite();
    let rows = "LARGE,B,900,GBP\nPART-1,C,600,GBP\nPART-2,C,500,GBP\n";
    env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency\n{rows}"));
    env.run_ok(&["triage"]);
    env.start_console(&[]).wait_for_text("2 alerts").wait_for_text("┌ PART-1").wait_for_text(" 1 of 2 ");
}

#[test]
fn large_group_stays_whole_when_two_connections_build_it() {
    let env = TestEnvironment::new_sqlite();
    let rows = String::from_iter((0..600).map(|n| format!("A{n},C,10,GBP\n")));
    env.import_text("alerts.csv", &format!("alert_id,customer_id,amount,currency\n{rows}"));
    let (storage, other_storage) = (env.open_storage(), env.open_storage());
    storage.set_workload(Workload::Interactive).unwrap();
    let transaction_count = Cell::new(0);

    // The other connection plans after the first transaction of this one, and finishes before its second.
    update_groups(&storage, || {
        if transaction_count.replace(transaction_count.get() + 1) == 1 {
            update_groups(&other_storage, || true).unwrap();
        }
        true
    })
    .unwrap();

    assert_eq!(Vec::from_iter(list_row_members(&storage).iter().map(Vec::len)), [600]);
}
