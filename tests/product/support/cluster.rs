//! A PostgreSQL cluster dedicated to one test or benchmark, which may restart or copy it.

use std::process::Command;

use super::environment::{TestEnvironment, execute_postgres_sql, run_command};

pub struct Cluster {
    pub directory: tempfile::TempDir,
    pub port: u16,
    /// Superuser connection URL, without a database name.
    pub url: String,
}

impl Cluster {
    pub fn start() -> Self {
        Self::create("start", &[])
    }

    /// Starts a new cluster from a `pg_basebackup` of this one.
    pub fn start_copy(&self) -> Self {
        Self::create("copy", &[self.directory.path().to_str().unwrap()])
    }

    pub fn start_standby(&self) -> Self {
        Self::create("copy", &[self.directory.path().to_str().unwrap(), "--write-recovery-conf"])
    }

    fn create(subcommand: &str, arguments: &[&str]) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut cluster = Self { directory: tempfile::tempdir().unwrap(), port, url: String::new() };
        let exported_variables = cluster.run_subcommand(subcommand, arguments);
        cluster.url = exported_variables.lines().next().unwrap().split_once('=').unwrap().1.to_owned();
        cluster
    }

    fn build_command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/postgres"));
        command.arg(subcommand).arg(self.directory.path()).env("TRIAGEDESK_TEST_PORT", self.port.to_string());
        command
    }

    /// Runs `subcommand` of `.ci/postgres` and returns its stdout.
    pub fn run_subcommand(&self, subcommand: &str, arguments: &[&str]) -> String {
        let result = run_command(self.build_command(subcommand).args(arguments), b"");
        assert_eq!(result.exit_code, 0, "{subcommand}: {}", result.stderr);
        result.stdout
    }

    pub fn get_environment(&self, database: &str) -> TestEnvironment {
        TestEnvironment { db_location: format!("{}/{database}", self.url), ..TestEnvironment::new_sqlite() }
    }

    /// Creates a database with a random name and the schema.
    pub fn create_desk(&self) -> TestEnvironment {
        let env = self.create_environment(&format!("desk{}", fastrand::u32(..)));
        env.run_ok(&["db", "init"]);
        env
    }

    /// Creates `database`, without a schema.
    pub fn create_environment(&self, database: &str) -> TestEnvironment {
        execute_postgres_sql(&format!("{}/postgres", self.url), &format!("CREATE DATABASE {database}")).unwrap();
        self.get_environment(database)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.build_command("stop").output();
    }
}
