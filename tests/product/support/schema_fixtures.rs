//! The databases that earlier releases wrote.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use super::environment::{TestEnvironment, execute_postgres_sql, get_fixture_path};

fn read_gzip_fixture(name: &str) -> Vec<u8> {
    let gzip_file = std::fs::File::open(get_fixture_path(&format!("schema/{name}.gz"))).unwrap();
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzip_file).read_to_end(&mut bytes).unwrap();
    bytes
}

/// Installs the SQLite fixture of schema `version` as the database of `env` and returns its bytes.
pub fn install_fixture(env: &TestEnvironment, version: i64) -> Vec<u8> {
    let bytes = read_gzip_fixture(&format!("{version}.db"));
    std::fs::set_permissions(env.write_file("desk/desk.db", &bytes), PermissionsExt::from_mode(0o600)).unwrap();
    bytes
}

pub fn restore_postgres_fixture(env: &TestEnvironment, version: i64) {
    let dump = String::from_utf8(read_gzip_fixture(&format!("{version}.sql"))).unwrap();
    execute_postgres_sql(&env.db_location, &dump.replace("{desk}", env.db_location.rsplit('/').next().unwrap()))
        .unwrap();
}
