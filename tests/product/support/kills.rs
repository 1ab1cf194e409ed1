//! Kills child processes at seeded random moments.

use std::process::{Command, Stdio};
use std::time::Duration;

/// The database that a test's child process works on. It is set only in that process.
pub const CHILD_DATABASE_VARIABLE: &str = "CHILD_PROCESS_DB";

/// `TRIAGEDESK_TEST_KILLS` overrides `default_count`.
pub fn get_kill_count(default_count: usize) -> usize {
    std::env::var("TRIAGEDESK_TEST_KILLS").map_or(default_count, |value| value.parse().unwrap())
}

/// Runs the test `test_name` again, with `CHILD_DATABASE_VARIABLE` set.
pub fn build_child_command(test_name: &str, db_location: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test_name, "--nocapture"]).env(CHILD_DATABASE_VARIABLE, db_location);
    command
}

/// Kills processes of one kind. The delay adapts, so that about two in three are still running.
#[derive(Clone)]
pub struct ProcessKiller {
    max_delay: Duration,
    pub kill_count: usize,
}

impl Default for ProcessKiller {
    fn default() -> Self {
        Self { max_delay: Duration::from_millis(150), kill_count: 0 }
    }
}

impl ProcessKiller {
    /// Returns what the process had printed.
    pub fn run_and_kill(&mut self, mut command: Command, rng: &mut fastrand::Rng) -> String {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        // The random delay is the input under test: it selects the instruction at which the process is killed.
        std::thread::sleep(self.max_delay.mul_f64(0.3 + 0.7 * rng.f64()));
        child.kill().unwrap();
        let output = child.wait_with_output().unwrap();
        let was_killed = output.status.code().is_none();
        self.kill_count += usize::from(was_killed);
        self.max_delay = self.max_delay.mul_f64(if was_killed { 1.15 } else { 0.7 });
        String::from_utf8(output.stdout).unwrap()
    }
}
