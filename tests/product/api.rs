//! What the routes of `serve` store and return.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use triagedesk::clock::Clock;
use triagedesk::domain::records::RecordKind;
use triagedesk::gate::DecisionProposal;
use triagedesk::ingest::Field;

use triagedesk::domain::time::Time;

use crate::support::analyst::{approve_alert, commit_decision, load_case};
use crate::support::api::{ApiServer, STRIPE_SECRET, build_payment, merge_json};
use crate::support::environment::TestEnvironment;
use crate::support::http::build_status_reply;
use crate::support::records::{get_payment_attributes, list_attribute_definitions};
use crate::support::stored_text::read_stored_text;
use crate::support::webhook::{list_received_targets, start_webhook};
use crate::support::{assert_contains, wait_until};

test_both_backends!(
    payments_are_stored_and_screened_as_an_import_would,
    invalid_request_stores_nothing_and_spares_its_group,
    other_records_join_their_payment,
    decisions_are_paged_in_order,
    stripe_events_need_a_current_signature,
);

const LARGE_AMOUNT_RULE: &str =
    "[[signal]]\nid = \"large\"\ntext = \"large\"\nwhen = [\"amount > 900 EUR\"]\nrecommend = \"FLAG\"";

/// On PostgreSQL the server runs in the `ingest` role.
fn start_server(env: &TestEnvironment) -> ApiServer {
    if env.db_location.starts_with("postgres") {
        ApiServer::start(&env.create_role_member("ingest"), &[])
    } else {
        ApiServer::start(env, &[])
    }
}

fn payments_are_stored_and_screened_as_an_import_would(env: &TestEnvironment) {
    let mut rng = fastrand::Rng::with_seed(21);
    let payments = Vec::from_iter((0..400).map(|n| {
        let amount = if rng.u8(..25) == 0 { rng.u32(400..1500) } else { rng.u32(5..60) };
        json!({"txn_id": format!("T{n:03}"), "customer_id": format!("C{}", rng.u8(..12)), "amount": amount, "currency": "EUR",
            "at": format!("2026-11-{:02}T{:02}:00:00Z", 1 + n / 20, n % 20), "payee_id": format!("M{}", rng.u8(..9)),
            "mcc": 5411 + rng.u32(..2), "email": format!("user{}@example.com", rng.u8(..30))})
    }));
    let imported_env = TestEnvironment::new_sqlite();
    for env in [env, &imported_env] {
        env.adopt_policy(LARGE_AMOUNT_RULE);
    }
    assert_eq!(imported_env.import_with_options("p.json", json!(payments).to_string(), "--screen").exit_code, 0);

    let (server, mut replies, mut remaining) = (start_server(env), Vec::new(), &payments[..]);
    while let Some(chunk @ [first, ..]) = remaining.split_off(..rng.usize(1..30).min(remaining.len())) {
        let reply =
            server.post("/v1/payments", &if chunk.len() == 1 { first.clone() } else { json!(chunk) }).parse_json(200);
        assert_eq!(reply.is_array(), chunk.len() > 1);
        for score in reply.as_array().cloned().unwrap_or_else(|| vec![reply]) {
            if let Some(alert_id) = score["alert_id"].as_str() {
                let case = server.get(&format!("/v1/alerts/{alert_id}")).parse_json(200);
                assert_eq!((&case["score"], &case["recommendation"]), (&score["score"], &score["recommendation"]));
            }
            replies.push(score);
        }
    }
    assert!(replies.iter().map(|reply| &reply["txn_id"]).eq(payments.iter().map(|payment| &payment["txn_id"])));
    let mut expected_ids = imported_env.list_alert_ids("");
    expected_ids.sort();
    assert!(expected_ids.len() > 5);
    assert_eq!(Vec::from_iter(replies.iter().filter_map(|reply| reply["alert_id"].as_str())), expected_ids);
    let keys = "txn_id customer_id at amount currency payee_id attributes";
    assert_eq!(env.list_payment_values(keys), imported_env.list_payment_values(keys));
    assert_eq!(list_attribute_definitions(env), list_attribute_definitions(&imported_env));

    // A retry raises nothing, even under a policy that would flag every payment.
    let storage = env.open_storage();
    wait_until("the screening queue is empty", || {
        storage.read(|db| db.screening().get_batch(Time::FAR_FUTURE, 1)).unwrap().rows.is_empty()
    });
    env.adopt_policy(&LARGE_AMOUNT_RULE.replace("900", "1"));
    let count_imports = || env.run_ok(&["audit", "export"]).matches("imported").count();
    let (import_count, retried) = (count_imports(), server.post("/v1/payments", &json!(payments)).parse_json(200));
    let list_alert_ids = |replies: &[Value]| Vec::from_iter(replies.iter().map(|reply| reply["alert_id"].clone()));
    assert_eq!(list_alert_ids(retried.as_array().unwrap()), list_alert_ids(&replies));
    assert_eq!((count_imports(), env.list_alert_ids("").len()), (import_count, expected_ids.len()));
    env.run_ok(&["audit", "verify"]);
}

fn invalid_request_stores_nothing_and_spares_its_group(env: &TestEnvironment) {
    let server = &start_server(env);
    server.post("/v1/payments", &build_payment("STORED")).parse_json(200);
    let nested = (0..40).fold(json!(1), |value, _| json!([value]));
    let cases = [
        (json!({"amount": "twelve"}), 422, "amount"),
        (json!({"amount": null}), 422, "amount"),
        (json!({"amount": {"value": 1}}), 422, "amount"),
        (json!({"txn_id": ""}), 422, "txn_id"),
        (json!({"customer_id": true}), 422, "customer_id"),
        (json!({"at": "03/04/2026 10:00 +01:00"}), 422, "at"),
        (json!({"at": "2026-12-14 10:00"}), 422, "at"),
        (json!({"currency": "XYZ"}), 422, "currency"),
        (json!({"status": "so-so", "new_key": 5}), 422, "status"),
        (json!({"memo": "x".repeat(9000)}), 422, "memo"),
        (json!({"memo": "a\0b"}), 422, "memo"),
        (json!({"tree": nested}), 422, "tree"),
        (json!({"txn_id": "STORED", "customer_id": "C2", "amount": 99, "other_key": 1}), 409, "txn_id"),
    ];
    std::thread::scope(|scope| {
        for (number, (changes, status, field)) in cases.iter().enumerate() {
            scope.spawn(move || {
                let records = [
                    build_payment(&format!("LOST{number}")),
                    merge_json(build_payment(&format!("BAD{number}")), changes.clone()),
                ];
                let error = server.post("/v1/payments", &json!(records)).parse_json(*status);
                assert_eq!((&error["field"], &error["index"]), (&json!(field), &json!(1)), "{error}");
                assert_contains(error["error"].as_str().unwrap(), field);
            });
            scope.spawn(move || server.post("/v1/payments", &build_payment(&format!("GOOD{number}"))).parse_json(200));
        }
    });
    let ids = env.list_payment_values("txn_id");
    assert_eq!((ids.len(), ids.iter().filter(|id| id.starts_with("GOOD")).count()), (cases.len() + 1, cases.len()));
    assert_eq!(list_attribute_definitions(env), [""; 0]);
}

fn other_records_join_their_payment(env: &TestEnvironment) {
    let server = start_server(env);
    let post_record = |path, record| server.post(path, &record).parse_json(200);
    assert_eq!(
        post_record("/v1/customers", json!({"customer_id": "C1", "name": "Kim", "segment": "gold"})),
        json!({"customer_id": "C1"})
    );
    assert_eq!(
        post_record("/v1/alerts", json!([{"alert_id": "A/1", "customer_id": "C1", "txn_id": "T1"}])),
        json!([{"alert_id": "A/1"}])
    );
    assert_eq!(post_record("/v1/outcomes", json!({"txn_id": "T2", "is_fraud": true})), json!({"txn_id": "T2"}));
    assert_eq!(post_record("/v1/outcomes", json!([])), json!([]));
    let payment =
        merge_json(build_payment("T1"), json!({"attributes": {"mcc": "7995", "amount": 3}, "device": {"os": "ios"}}));
    let scores = post_record("/v1/payments", json!([payment, build_payment("T2")]));
    assert_eq!(scores[0]["alert_id"], "A/1");
    assert_ne!(scores[1]["recommendation"], "ALLOW");
    assert_eq!(get_payment_attributes(env, "T1"), json!({"mcc": "7995", "attributes.amount": 3, "device_os": "ios"}));
    let case = server.get("/v1/alerts/A%2F1").parse_json(200);
    assert_eq!(case["customer_attributes"], json!({"segment": "gold"}));
    assert_eq!(case, env.get_case("A/1"));
    for path in ["/v1/alerts/A2", "/v1/alerts/%00", "/v1/approve"] {
        server.get(path).parse_json(404);
    }
    server.post("/v1/decisions", &json!({})).parse_json(405);
}

fn decisions_are_paged_in_order(env: &TestEnvironment) {
    let (server, storage) = (start_server(env.load_sample()), env.open_storage());
    approve_alert(&storage, "ALERT-101", false).unwrap();
    commit_decision(&storage, DecisionProposal::new_undo(&[&load_case(&storage, "ALERT-101").unwrap()], &[]), false)
        .unwrap();
    approve_alert(&storage, &env.list_alert_ids("rec:allow")[0], false).unwrap();
    let (mut decisions, mut cursor) = (Vec::new(), json!(0));
    for expected_has_more in [true, false, false] {
        let page = server.get(&format!("/v1/decisions?after={cursor}&limit=2")).parse_json(200);
        assert_eq!(page["has_more"], expected_has_more);
        decisions.extend(page["decisions"].as_array().unwrap().clone());
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(Vec::from_iter(decisions.iter().map(|decision| &decision["type"])), ["fraud", "undone", "genuine"]);
    assert_eq!((&decisions[1]["undoes"], &cursor), (&decisions[0]["id"], &decisions[2]["id"]));
    for query in ["after=x", "after=-1", "limit=0", "limit=1001", "cursor=5"] {
        server.get(&format!("/v1/decisions?{query}")).parse_json(400);
    }
}

fn stripe_events_need_a_current_signature(env: &TestEnvironment) {
    let (server, now) = (start_server(env), Clock::System.now().as_micros() / 1_000_000);
    let sign = |body: &str, at: i64, secret: &str| {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(format!("{at}.{body}"));
        format!("t={at},v1=00,v1={}", hex::encode(mac.finalize().into_bytes()))
    };
    let send = |body: &str, signature: &str| {
        let mut connection = server.connect();
        connection.headers = format!("Stripe-Signature: {signature}\r\n");
        connection.send("POST", "/v1/webhooks/stripe", body.as_bytes()).unwrap()
    };
    let build_event = |kind: &str, object: Value| {
        json!({"id": "evt_1", "object": "event", "type": kind, "created": now, "data": {"object": object}}).to_string()
    };
    let charge = build_event(
        "charge.succeeded",
        json!({"object": "charge", "id": "ch_1", "amount": 2500, "currency": "usd", "created": now, "customer": "cus_A", "status": "succeeded"}),
    );
    let invalid_signatures = [
        String::new(),
        sign(&charge, now, "whsec_other"),
        sign("{}", now, STRIPE_SECRET),
        sign(&charge, now - 400, STRIPE_SECRET),
        sign(&charge, now + 400, STRIPE_SECRET),
        sign(&charge, now, STRIPE_SECRET).replace("v1", "v0"),
    ];
    invalid_signatures.iter().for_each(|signature| _ = send(&charge, signature).parse_json(400));
    assert_eq!(env.list_payment_values("txn_id"), [""; 0]);
    let warning = build_event(
        "radar.early_fraud_warning.created",
        json!({"object": "radar.early_fraud_warning", "id": "issfr_A", "charge": "ch_1", "created": now, "fraud_type": "made_with_stolen_card"}),
    );
    let unrelated = build_event("payout.paid", json!({"object": "payout", "id": "po_1", "amount": 5}));
    let replies = [&warning, &charge, &charge, &unrelated]
        .map(|body| send(body, &sign(body, now - 100, STRIPE_SECRET)).parse_json(200));
    assert_eq!(replies[1]["payments"][0]["alert_id"], "issfr_A");
    assert_eq!(env.list_payment_values("txn_id amount currency"), ["ch_1 25.00 USD"]);
}

#[test]
fn card_numbers_and_codes_are_neither_stored_nor_echoed() {
    let env = TestEnvironment::new_sqlite();
    let (server, number) = (ApiServer::start(&env, &["--ignore", "password"]), "4111111111111111");
    let secrets = json!({"card_id": number, "card": {"cvv": "7319"}, "memo": format!("paid with {number}"), "password": "hunter2"});
    let payment = merge_json(build_payment("T1"), secrets);
    let replies = [
        server.post("/v1/payments", &payment),
        server.post("/v1/payments", &merge_json(payment, json!({"country": number}))),
    ];
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 422]);
    let text = read_stored_text(&env) + &replies[1].body;
    assert!(
        text.contains("_1111") && ![number, "\"7319\"", ":7319", "hunter2"].iter().any(|secret| text.contains(secret))
    );
}

#[test]
fn scores_alerts_delivers_actions_and_counts_requests() {
    let env = TestEnvironment::new_sqlite();
    let webhook = start_webhook(env.load_sample(), "", |_| build_status_reply(200));
    let server = ApiServer::start(&env, &[]);
    approve_alert(&env.open_storage(), "ALERT-105", true).unwrap();
    server.post("/v1/alerts", &json!({"alert_id": "A1", "customer_id": "C1"})).parse_json(200);
    wait_until("the action is delivered", || list_received_targets(&webhook) == ["CARD-1005"]);
    wait_until("the alert is scored", || {
        server.get("/metrics").body.contains("triagedesk_alerts{state=\"unscored\"} 0")
    });
    assert_contains(
        &server.get("/metrics").body,
        "triagedesk_http_requests_total{route=\"/v1/alerts\",status=\"200\"} 1",
    );
}

#[test]
fn openapi_description_matches_the_fields_and_the_routes() {
    let env = TestEnvironment::new_sqlite();
    let server = ApiServer::start(&env, &[]);
    let description = server.get("/openapi.json").parse_json(200);
    let kinds = [
        ("Payment", RecordKind::Transactions),
        ("Alert", RecordKind::Alerts),
        ("Customer", RecordKind::Customers),
        ("Outcome", RecordKind::Outcomes),
    ];
    for (name, kind) in kinds {
        let schema = &description["components"]["schemas"][name];
        let mut fields = Vec::from_iter(Field::list_for_kind(kind).iter().map(|field| field.name()));
        let mut keys =
            Vec::from_iter(schema["properties"].as_object().unwrap().keys().filter(|key| *key != "attributes"));
        fields.sort_unstable();
        keys.sort_unstable();
        assert_eq!(keys, fields);
        server.post(&format!("/v1/{}s", name.to_lowercase()), &schema["examples"][0]).parse_json(200);
    }
    for (path, operations) in description["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let mut connection = server.connect();
            connection.headers.clear();
            let status = connection.send(&method.to_uppercase(), path, b"").unwrap().status;
            assert_eq!(status == 401, operation["security"].is_null(), "{path}");
            assert!(operation["responses"].get(status.to_string()).is_some(), "{path}: {status}");
        }
    }
}

#[test]
fn first_request_of_the_manual_gets_the_documented_reply() {
    let manual = include_str!("../../docs/api.md");
    let extract = |start: &str, end: &str| {
        manual.split_once(start).unwrap().1.split_once(end).unwrap().0.parse::<Value>().unwrap()
    };
    let env = TestEnvironment::new_sqlite();
    assert_eq!(
        ApiServer::start(&env, &[]).post("/v1/payments", &extract("-d '", "'")).parse_json(200),
        extract("```json", "```")
    );
}
