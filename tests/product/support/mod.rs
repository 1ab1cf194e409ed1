//! Helpers shared by the end-to-end tests and the benchmarks.

pub mod analyst;
pub mod api;
pub mod attributes;
pub mod cluster;
pub mod environment;
pub mod generated;
pub mod http;
pub mod kills;
pub mod pty;
pub mod records;
pub mod ring;
pub mod schema_fixtures;
pub mod stored_text;
pub mod terminal;
pub mod webhook;

use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Generates a SQLite test and an `#[ignore]`d PostgreSQL test for each listed function.
macro_rules! test_both_backends {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name(&crate::support::environment::TestEnvironment::new_sqlite());
            }

            #[test]
            #[ignore = "needs PostgreSQL"]
            fn postgres() {
                super::$name(&crate::support::environment::TestEnvironment::new_postgres());
            }
        }
    )*};
}

/// Timeout of the polling helpers. It can be long because only a failing test reaches it.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Kills the child process on drop, so that a failing test does not leak it.
pub struct ChildGuard(pub Child);

impl ChildGuard {
    pub fn send_signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the process exits", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut predicate: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !predicate() {
        assert!(start_time.elapsed() < WAIT_TIMEOUT, "timed out after {WAIT_TIMEOUT:?} waiting until: {description}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected substring {expected:?} not found in:\n{text}");
}
