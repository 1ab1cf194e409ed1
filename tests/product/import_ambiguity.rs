//! Import of files with ambiguous column headers and values.

use triagedesk::domain::records::{Direction, Payment, PaymentStatus};

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::records::{CANONICAL_CSV, get_payments};

/// Imports `text` into a new database. Returns the command's output and the stored payments with ids 1 to 8.
fn run_import(text: &str, options: &[&str]) -> (String, Vec<Payment>) {
    let env = TestEnvironment::new_sqlite();
    let result = env.run(&[&["import", &env.write_file("export", text)], options].concat());
    let get_payment =
        |id: u8| env.open_storage().read(|db| db.payments().get_payment(&id.to_string().as_str().into())).unwrap();
    (
        result.stdout + &result.stderr,
        if env.resolve_path("desk/desk.db").exists() { (1..9).filter_map(get_payment).collect() } else { vec![] },
    )
}

fn format_signed_amounts(payments: &[Payment]) -> Vec<String> {
    let get_sign = |payment: &Payment| if payment.details.direction == Some(Direction::In) { "+" } else { "" };
    payments.iter().map(|payment| format!("{}{}", get_sign(payment), payment.amount)).collect()
}

#[test]
fn distinguishes_credits_from_debits() {
    for rows in [
        "Debit,Credit\n1,C,2026-12-01,12.50,\n2,C,2026-12-01,,\"2,000.00\"\n3,C,2026-12-01,3.00,0.00",
        "Amount,Transaction Type\n1,C,2026-12-01,12.50,Debit\n2,C,2026-12-01,2000,Credit\n3,C,2026-12-01,3,Fee",
        "amount_cents,type\n1,C,2026-12-01,1250,DR\n2,C,2026-12-01,200000,CR\n3,C,2026-12-01,300,DR",
    ] {
        let (output, payments) =
            run_import(&format!("id,customer,date,{rows}\nTotal,,2026-12-31,15.50,\n"), &["--currency", "EUR"]);
        assert_eq!(format_signed_amounts(&payments), ["12.50", "+2000.00", "3.00"], "{output}");
        assert_contains(&output, "3 read = 3 added");
    }
    let card_type_csv =
        "id,customer,date,amount,type\n1,C,2026-12-01,1,credit\n2,C,2026-12-01,1,credit\n3,C,2026-12-01,1,debit\n";
    assert_contains(&run_import(card_type_csv, &[]).0, "--map direction=");
    assert_contains(
        &run_import("id,customer,date,debit,credit\n1,C,2026-12-01,5,6\n", &[]).0,
        "\"5 out and 6 in\" is not an amount",
    );
}

#[test]
fn currency_symbol_must_match_currency() {
    let rows = "id,customer,date,amount\n1,C,2026-12-01,¥1000\n2,C,2026-12-01,100 kr\n3,C,2026-12-01,$7\n";
    for (currency, expected_amount) in
        [("EUR", None), ("JPY", Some("1000.00")), ("SEK", Some("100.00")), ("AUD", Some("7.00"))]
    {
        assert_eq!(
            format_signed_amounts(&run_import(rows, &["--currency", currency]).1),
            Vec::from_iter(expected_amount)
        );
    }
}

#[test]
fn zone_abbreviation_requires_timezone_option() {
    for rows in ["Date (AEST),amount\n1,C,2026-12-01 09:00,5", "date,amount\n1,C,2026-12-01 09:00 AEST,5"] {
        let text = format!("id,customer,{rows}\n");
        let (output, payments) = run_import(&text, &[]);
        assert!(output.contains("--timezone") && payments.is_empty(), "{output}");
        assert_eq!(
            run_import(&text, &["--timezone", "Australia/Brisbane"]).1[0].at.to_string(),
            "2026-11-30T23:00:00Z"
        );
    }
    let two_digit_year_csv = "id,customer,date,amount\n1,C,25/12/13,5\n";
    assert_contains(&run_import(two_digit_year_csv, &[]).0, "the year comes last");
    assert_eq!(run_import(two_digit_year_csv, &["--date-order", "ymd"]).1[0].at.format_date(), "2025-12-13");
}

#[test]
fn generic_values_are_ignored_without_rejecting_rows() {
    let rows = "id,customer,date,amount,status,device,country\n1,A,2026-12-01,1,Approved,unknown,Online\n\
        2,B,2026-12-01,1,Declined,iPhone 14,AU\n3,C,2026-12-01,1,Escrow,iphone-7f3a,AU\n";
    let (output, payments) = run_import(rows, &[]);
    let parsed_fields: Vec<_> =
        payments.iter().map(|payment| (payment.details.status, payment.details.device_id.is_some())).collect();
    assert_eq!(parsed_fields, [(None, false), (Some(PaymentStatus::Declined), false), (None, true)]);
    assert_contains(&output, "\"status\" has values that cannot be read as status");
}

#[test]
fn reads_nested_json_array_and_reports_second_array() {
    let format_payment = |id| {
        format!(r#"{{"id": {id}, "customer_id": "C", "date": "2026-12-01", "amount": 1.5, "x": {{"items": [1]}}}}"#)
    };
    let payments_member = format!("\"transactions\": [{}, {}]", format_payment(1), format_payment(2));
    assert_contains(
        &run_import(&format!(r#"{{"data": {{{payments_member}, "alerts": []}}, "next": null}}"#), &[]).0,
        "2 read = 2 added",
    );
    let (output, payments) = run_import(&format!(r#"{{{payments_member}, "alerts": [{{"alert_id": "A"}}]}}"#), &[]);
    assert!(output.contains("the list \"alerts\" was not read") && payments.len() == 2, "{output}");
}

#[test]
fn derived_payment_id_depends_on_reference_but_not_time_zone() {
    let env = TestEnvironment::new_sqlite();
    let build_csv =
        |reference| format!("customer,date,description,reference,amount\nC,2026-12-01 09:00,SHOP,{reference},10\n");
    env.import_text("first.csv", &build_csv("R1"));
    assert_contains(&env.import_text("second.csv", &build_csv("R2")), "1 added");
    assert_contains(&env.run_ok(&["import", "first.csv", "--timezone", "+10:00"]), "0 added + 1 updated");
}

#[test]
fn ambiguous_format_aborts_import_before_writing() {
    for (row, option, value, expected_date, expected_amount) in [
        ("03/04/2026;5", "--date-order", "dmy", "2026-04-03", "5"),
        ("2026-04-03;1,234", "--decimal", "comma", "2026-04-03", "1.234"),
    ] {
        let env = TestEnvironment::new_sqlite();
        let files = [
            env.write_file("canonical.csv", CANONICAL_CSV),
            env.write_file("ambiguous.csv", format!("txn_id;customer_id;at;amount\nT9;C;{row}\n")),
        ];
        assert_contains(&env.run_expecting_failure(&["import", &files[0], &files[1]]), option);
        env.run_ok(&["import", &files[1], option, value, "--dry-run", "--save-mapping", "saved.toml"]);
        assert!(!env.resolve_path("desk").exists());
        env.run_ok(&["import", &files[1], "--mapping", "saved.toml"]);
        assert!(env.resolve_path("desk").exists());
        let payment = get_payments(&env, &["T9"]).remove(0);
        assert_eq!(
            (payment.at.format_date(), payment.amount),
            (expected_date.to_owned(), expected_amount.parse().unwrap())
        );
    }
}

#[test]
fn card_that_stands_for_the_customer_stays_the_card() {
    let text = "id,cc_num,date,amount\n1,4111111111111111,2026-12-01,12.50\n2,5555555555554444,2026-12-01,3.50\n";
    let options = ["--map", "customer_id=cc_num", "--map", "card_id=cc_num"];
    assert_contains(&run_import(text, &[]).0, &options.join(" "));
    let payments = run_import(text, &options).1;
    assert_eq!(payments.iter().filter(|payment| payment.details.card_id.is_some()).count(), 2);
}
