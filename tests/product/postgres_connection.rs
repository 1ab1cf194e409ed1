//! The connection to PostgreSQL: network failures, timeouts, TLS and pipelining.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use triagedesk::audit;
use triagedesk::clock::Clock;
use triagedesk::domain::event::{Actor, EventPayload, Stage};
use triagedesk::storage::WriteTransaction;

use crate::support::analyst::approve_alert;
use crate::support::assert_contains;
use crate::support::environment::{TestEnvironment, get_postgres_url, run_command};
use crate::support::terminal::ESC;

fn get_server_address() -> String {
    get_postgres_url().rsplit('@').next().unwrap().to_owned()
}

#[derive(Clone, Copy, PartialEq)]
enum NetworkState {
    Up,
    Down,
    /// Closes the connection at the next decision's `COMMIT`, which is forwarded only if `reaches_server` is true.
    DisconnectOnCommit {
        reaches_server: bool,
    },
}

/// Starts a fault-injecting TCP proxy to the database. Returns an environment that uses it and the proxy's state.
fn start_proxy(env: &TestEnvironment) -> (TestEnvironment, Arc<Mutex<NetworkState>>) {
    let (listener, network) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(NetworkState::Up)));
    let db_location = env.db_location.replace(&get_server_address(), &listener.local_addr().unwrap().to_string());
    let shared_network = Arc::clone(&network);
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, network) =
                (TcpStream::connect(get_server_address()).unwrap(), Arc::clone(&shared_network));
            let _ = (client.set_nodelay(true), server.set_nodelay(true));
            let (mut server_reader, mut client_writer) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut server_reader, &mut client_writer));
            std::thread::spawn(move || {
                let (mut buffer, mut has_decided) = ([0; 65536], false);
                while let Ok(byte_count @ 1..) = client.read(&mut buffer) {
                    let (text, state) = (String::from_utf8_lossy(&buffer[..byte_count]), *network.lock().unwrap());
                    has_decided |= text.contains("{\"decision\"");
                    match state {
                        NetworkState::Down => break,
                        NetworkState::DisconnectOnCommit { reaches_server }
                            if has_decided && text.contains("; COMMIT") =>
                        {
                            *network.lock().unwrap() = NetworkState::Up;
                            let _ = (
                                client.shutdown(Shutdown::Both),
                                server.write_all(&buffer[..if reaches_server { byte_count } else { 0 }]),
                            );
                        }
                        _ => drop(server.write_all(&buffer[..byte_count])),
                    }
                }
                let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Write));
            });
        }
    });
    (TestEnvironment { db_location, ..TestEnvironment::new_sqlite() }, network)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commit_outcome_is_resolved_after_disconnect() {
    let env = TestEnvironment::new_postgres();
    let (proxied_env, network) = start_proxy(env.load_sample());
    for (reaches_server, alert) in [(true, "ALERT-101"), (false, "ALERT-102")] {
        *network.lock().unwrap() = NetworkState::DisconnectOnCommit { reaches_server };
        assert_eq!(approve_alert(&proxied_env.open_storage(), alert, false).is_ok(), reaches_server);
        assert!(*network.lock().unwrap() == NetworkState::Up);
    }
    assert_eq!(env.list_alert_ids("status:closed"), ["ALERT-101"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn console_recovers_from_server_outage() {
    let env = TestEnvironment::new_postgres();
    let (proxied_env, network) = start_proxy(env.load_sample());
    let mut console = proxied_env.start_console(&[]);
    console.wait_for_text("┌ ALERT-108").send_keys("a").wait_for_text("Type yes");
    *network.lock().unwrap() = NetworkState::Down;
    console
        .confirm_with_yes()
        .wait_for_text("Not done")
        .send_keys("j")
        .wait_for_text("The desk cannot be read")
        .send_keys("a")
        .wait_for_text("Changes are disabled")
        .send_keys("?")
        .wait_for_text("approve the recommendation")
        .send_keys(ESC);
    *network.lock().unwrap() = NetworkState::Up;
    env.import_text("new.csv", "alert_id,customer_id\nALERT-200,C\n");
    console
        .wait_for_text("11 open")
        .select_alert("ALERT-102")
        .send_keys("a")
        .confirm_with_yes()
        .wait_for_text("closed as fraud");
    assert_eq!(env.list_alert_ids("status:closed"), ["ALERT-102"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn idle_transaction_holding_write_lock_is_terminated() {
    let env = TestEnvironment::new_postgres();
    let idle_result = env.load_sample().open_storage().write(|tx| {
        approve_alert(&env.open_storage(), "ALERT-101", false).unwrap();
        audit::record_event(
            tx,
            Clock::System.now(),
            None,
            Stage::Casework,
            &Actor::Code,
            &EventPayload::Woken { message: String::new() },
        )
    });
    assert!(idle_result.is_err());
    assert_contains(&env.run_ok(&["audit", "verify"]), "1 decision");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_verifies_server_and_passwords_are_never_printed() {
    let env = TestEnvironment::new_postgres();
    let url_with_password = env.create_role_member("auditor").db_location;
    let account = TestEnvironment {
        db_location: url_with_password.replace(":test-password", ""),
        ..TestEnvironment::new_sqlite()
    };
    assert_contains(&account.run_expecting_failure(&["queue"]), "password");
    assert_eq!(run_command(account.build_command(&["queue"]).env("PGPASSWORD", "test-password"), b"").exit_code, 0);
    std::fs::set_permissions(
        account.write_file(".pgpass", "*:*:*:*:test-password\n"),
        std::os::unix::fs::PermissionsExt::from_mode(0o600),
    )
    .unwrap();
    account.run_ok(&["queue"]);

    let ca_path = std::env::var("TRIAGEDESK_TEST_POSTGRES_CA")
        .expect("set TRIAGEDESK_TEST_POSTGRES_CA to the CA file of the server's certificate for localhost");
    let build_tls_environment = |host: &str, root_cert_parameter: &str| TestEnvironment {
        db_location: format!(
            "{}?sslmode=verify-full{root_cert_parameter}",
            url_with_password.replace("127.0.0.1", host)
        ),
        ..TestEnvironment::new_sqlite()
    };
    let trusted_ca_parameter = format!("&sslrootcert={ca_path}");
    let outputs = [
        build_tls_environment("localhost", &trusted_ca_parameter).run_ok(&["doctor"]),
        build_tls_environment("localhost", "").run_expecting_failure(&["doctor"]),
        build_tls_environment("127.0.0.1", &trusted_ca_parameter).run_expecting_failure(&["doctor"]),
    ];
    assert!(
        outputs[1..].iter().all(|text| text.contains("certificate")) && !outputs.concat().contains("test-password"),
        "{outputs:?}"
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn pipelined_writes_are_ordered_and_atomic() {
    let env = TestEnvironment::new_postgres();
    let (storage, alert) = (env.load_sample().create_role_member("analyst").open_storage(), "ALERT-101".into());
    let (current_user, note) = (storage.get_current_user().unwrap(), EventPayload::Note { text: "x".into() });
    let read_draft = || storage.read(|db| db.drafts().get_draft(&alert, &current_user)).unwrap();
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..20 {
        let [writes_before, writes_after] = [1..200, 0..3].map(|range| rng.usize(range));
        let write_drafts = |tx: &WriteTransaction, write_count| {
            (1..=write_count).try_for_each(|n: usize| tx.drafts_mut().save_draft(&alert, &current_user, &n.to_string()))
        };
        storage.write(|tx| write_drafts(tx, writes_before)).unwrap();
        assert_eq!(read_draft(), Some(writes_before.to_string()));
        let forged_write = storage.write(|tx| {
            write_drafts(tx, writes_before + 1)?;
            audit::record_event(tx, Clock::System.now(), None, Stage::Gate, &Actor::User("someone".into()), &note)?;
            write_drafts(tx, writes_after * 50)
        });
        assert_contains(&forged_write.unwrap_err().to_string(), "another's name");
        let aborted_write = storage
            .write(|tx| write_drafts(tx, writes_before + 2).and_then(|()| Err::<(), _>(anyhow::anyhow!("stop"))));
        assert_eq!((aborted_write.is_err(), read_draft()), (true, Some(writes_before.to_string())));
    }
}
