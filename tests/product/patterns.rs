//! The fraud patterns that the built-in policy names, and the payments that it screens.

use std::collections::BTreeMap;

use triagedesk::domain::time::{Time, TimeDelta};

use crate::support::environment::TestEnvironment;

/// Imports 40 days of small payments by four customers, then `rows` as `ID,CUSTOMER,MINUTE,AMOUNT,PAYEE,DEVICE`.
/// Returns the pattern of each payment that screening raises.
fn screen_transfers(rows: &str) -> BTreeMap<String, Option<String>> {
    let (env, start_time) = (TestEnvironment::new_sqlite(), "2026-03-01T10:00:00Z".parse::<Time>().unwrap());
    let mut text = "txn_id,customer_id,at,amount,payee_id,device_id,currency\n".to_owned();
    for (day, customer) in (1..=40).flat_map(|day| ["ANN", "BOB", "CAT", "MULE"].map(|customer| (day, customer))) {
        let at = start_time - TimeDelta::days(day);
        text += &format!("{customer}-{day},{customer},{at},{},SHOP,{customer}-PHONE,GBP\n", 20 + day % 7);
    }
    for row in rows.split_whitespace() {
        let fields = Vec::from_iter(row.splitn(4, ','));
        let at = start_time + TimeDelta::minutes(fields[2].parse().unwrap());
        text += &format!("{},{},{at},{},GBP\n", fields[0], fields[1], fields[3]);
    }
    env.import_text("transfers.csv", &text);
    env.run_ok(&["screen", "--from", "2026-03-01"]);
    let get_pattern = |id: String| (id[2..].to_owned(), env.get_case(&id)["pattern"].as_str().map(str::to_owned));
    env.list_alert_ids("score>=0").into_iter().map(get_pattern).collect()
}

#[test]
fn mule_and_victims_are_told_apart() {
    let patterns = screen_transfers(
        "PAY,EMPLOYER,-600,2500,ANN, V1,ANN,0,2400,MULE,ANN-PHONE V2,BOB,20,3900,MULE,BOB-PHONE \
         V3,ANN,40,3000,MULE,ANN-PHONE OUT,MULE,200,9000,EXCHANGE,HERDER TAKEN,CAT,300,4000,THIEF,THIEF-PHONE",
    );
    let get_pattern = |id: &str| patterns[id].as_deref();
    assert_eq!(
        ["V2", "OUT", "TAKEN"].map(get_pattern),
        ["push-payment scam", "mule account", "account takeover"].map(Some)
    );
    // A victim who was just paid by a new employer is neither a mule nor a stolen card.
    assert!(["V1", "V3"].map(get_pattern).iter().all(|pattern| matches!(pattern, None | Some("push-payment scam"))));
}

#[test]
fn mule_is_not_called_if_slow_or_adding_own_money() {
    for rows in [
        "A,X,0,1000,MULE, B,Y,9,1000,MULE, C,Z,20,1000,MULE, OUT,MULE,200,4500,EXCHANGE,HERDER",
        "A,X,0,1000,MULE, B,Y,9,1000,MULE, C,Z,20,2000,MULE, OUT,MULE,6000,3900,EXCHANGE,MULE-PHONE",
        "A,X,-40000,10,MULE, B,X,0,4000,MULE, OUT,MULE,120,3900,EXCHANGE,MULE-PHONE",
    ] {
        assert!(matches!(screen_transfers(rows)["OUT"].as_deref(), None | Some("mule account")), "{rows}");
    }
}

#[test]
fn thin_evidence_names_no_pattern_and_no_card() {
    let burst = String::from_iter((0..8).map(|n| format!("B{n},BOB,{n},1,P{n},BOB-PHONE ")));
    let patterns = screen_transfers(&format!(
        "{burst} LARGE,ANN,0,5000,SHOP,ANN-PHONE ONE,CAT,0,5000,MULE, ON,MULE,30,4900,X,HERDER"
    ));
    assert_eq!(["B7", "LARGE", "ONE", "ON"].map(|id| &patterns[id]), [&None; 4]);
}

#[test]
fn payroll_raises_no_alert_but_the_same_burst_from_a_personal_account_does() {
    let format_run = |payer: &str, day: i64| {
        String::from_iter((0..30).map(|n| {
            format!(
                "{payer}{day}x{n},{payer},{},{},STAFF{n},{payer}-PHONE ",
                day * 1440 + n * i64::from(day > 1),
                4100 - n * 90
            )
        }))
    };
    let patterns = screen_transfers(&[format_run("FIRM", 0), format_run("FIRM", 30), format_run("ANN", 1)].concat());
    assert_eq!((patterns.len(), patterns.keys().all(|id| id.starts_with("ANN"))), (30, true), "{patterns:?}");
}
