//! How `serve` starts and stops, and what it refuses.

use std::io::Write;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::api::{API_TOKEN, ApiConnection, ApiServer, build_payment, build_serve_command};
use crate::support::environment::{TestEnvironment, run_command};
use crate::support::{assert_contains, wait_until};

#[test]
fn refuses_to_start_without_a_token_or_tls() {
    let env = TestEnvironment::new_sqlite();
    let cases = [
        ("127.0.0.1:0", &[][..], " ", "set TRIAGEDESK_API_TOKEN"),
        ("0.0.0.0:0", &[], API_TOKEN, "needs TLS"),
        ("127.0.0.1:0", &["--behind-proxy"], "short", "at least 16 characters"),
        ("nowhere", &[], API_TOKEN, "an address and a port"),
        ("127.0.0.1:0", &["--timezone", "Mars"], API_TOKEN, "not a time zone"),
    ];
    for (address, args, token, expected) in cases {
        let output = run_command(
            build_serve_command(&env, &[&["--listen", address], args].concat()).env("TRIAGEDESK_API_TOKEN", token),
            b"",
        );
        assert_eq!(output.exit_code, 1);
        assert_contains(&output.stderr, expected);
    }
}

#[test]
fn wrong_token_reads_and_stores_nothing() {
    let env = TestEnvironment::new_sqlite();
    let (server, body) = (ApiServer::start(&env, &[]), build_payment("T1").to_string());
    for credentials in
        ["Bearer".to_owned(), format!("Bearer {API_TOKEN}x"), format!("Basic {API_TOKEN}"), API_TOKEN.to_owned()]
    {
        for (method, path) in [("POST", "/v1/payments"), ("GET", "/v1/decisions"), ("GET", "/unknown")] {
            let mut connection = server.connect();
            connection.headers = format!("Authorization: {credentials}\r\n");
            let reply = connection.send(method, path, body.as_bytes()).unwrap();
            assert_eq!((reply.status, reply.headers.contains("www-authenticate: bearer")), (401, true));
        }
    }
    assert_eq!(env.list_payment_values("txn_id"), [""; 0]);
}

#[test]
fn refuses_bodies_beyond_the_limits() {
    let env = TestEnvironment::new_sqlite();
    let server = ApiServer::start(&env, &[]);
    let wide_record = json!(serde_json::Map::from_iter((0..1001).map(|n| (format!("k{n}"), json!(1)))));
    let cases = [
        (vec![b' '; 5 << 20], 413),
        (json!(vec![0; 5001]).to_string().into_bytes(), 413),
        (vec![b'['; 100_000], 400),
        (b"{\"txn_id\": \"\xff\"}".to_vec(), 400),
        (Vec::new(), 400),
        (b"[5]".to_vec(), 422),
        (wide_record.to_string().into_bytes(), 422),
    ];
    let mut connection = server.connect();
    for (body, status) in cases {
        connection.send("POST", "/v1/payments", &body).unwrap().parse_json(status);
    }
    server.post("/v1/payments", &build_payment("T1")).parse_json(200);
}

/// Sends the headers of a request for `length` bytes, and `body`.
fn start_request(server: &ApiServer, length: usize, body: &[u8]) -> ApiConnection {
    let mut connection = server.connect();
    let head =
        format!("POST /v1/payments HTTP/1.1\r\nHost: test\r\n{}Content-Length: {length}\r\n\r\n", connection.headers);
    connection.stream.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
    connection
}

#[test]
fn overload_gets_retry_after_and_a_stalled_body_times_out() {
    let env = TestEnvironment::new_sqlite();
    let (server, padding) = (ApiServer::start(&env, &[]), vec![b' '; (4 << 20) - 2000]);
    let mut stalled = Vec::from_iter((0..7).map(|_| start_request(&server, 4 << 20, &padding)));
    wait_until("the memory budget is used up", || {
        // A probe can take the bytes that the last request needs, which then releases its share.
        stalled.push(start_request(&server, 4 << 20, &padding));
        let reply = server.connect().send("POST", "/v1/payments", &padding[..100_000]).unwrap();
        reply.status == 429 && reply.headers.contains("retry-after: 1")
    });
    let idle = Vec::from_iter((0..512).map(|_| server.connect()));
    let reply = server.get("/healthz");
    assert_eq!((reply.status, reply.headers.contains("retry-after: 1")), (503, true));
    drop(idle);
    stalled.into_iter().for_each(|mut connection| _ = connection.read_reply().unwrap().parse_json(408));
    server.post("/v1/payments", &build_payment("T1")).parse_json(200);
}

#[test]
fn shutdown_answers_the_request_in_progress() {
    let env = TestEnvironment::new_sqlite();
    let (mut server, body) = (ApiServer::start(&env, &[]), build_payment("T1").to_string());
    let mut connection = server.connect();
    let head = format!(
        "POST /v1/payments HTTP/1.1\r\nHost: test\r\n{}Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        connection.headers,
        body.len()
    );
    connection.stream.get_mut().write_all(head.as_bytes()).unwrap();
    assert_eq!(connection.read_reply().unwrap().status, 100);
    let _idle_connection = server.connect();
    server.process.send_signal(Signal::SIGTERM);
    wait_until("the server stops listening", || ApiConnection::open(&server.address).is_err());
    connection.stream.get_mut().write_all(body.as_bytes()).unwrap();
    assert_eq!(connection.read_reply().unwrap().parse_json(200)["txn_id"], "T1");
    assert!(server.process.wait_for_exit().success());
    let queued = env.open_storage().read(|db| db.screening().get_batch(db.now(), 10)).unwrap();
    assert_eq!((env.list_payment_values("txn_id").len(), queued.payments.len()), (1, 0));
}

#[test]
fn serves_tls_and_no_plain_text() {
    let env = TestEnvironment::new_sqlite();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout api.key -out api.crt \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert_eq!(
        run_command(Command::new("openssl").args(arguments.split_whitespace()).current_dir(env.resolve_path("")), b"")
            .exit_code,
        0
    );
    let server = ApiServer::start(&env, &["--tls-cert", "api.crt", "--tls-key", "api.key"]);
    let certificate = reqwest::Certificate::from_pem(&std::fs::read(env.resolve_path("api.crt")).unwrap()).unwrap();
    let client = reqwest::Client::builder().add_root_certificate(certificate).no_proxy().build().unwrap();
    let get_health = |scheme| {
        triagedesk::runtime::block_on(async {
            Ok(client.get(format!("{scheme}://{}/healthz", server.address)).send().await?.status())
        })
    };
    assert_eq!(get_health("https").unwrap(), 200);
    assert!(get_health("http").is_err());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn serve_refuses_an_account_that_cannot_store_payments() {
    let env = TestEnvironment::new_postgres();
    let account = env.load_sample().create_role_member("analyst");
    let output = run_command(&mut build_serve_command(&account, &[]), b"");
    assert_contains(&output.stderr, "cannot store payments: your role");
}
