//! Reads everything that a command has written to the disk.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::environment::{TestEnvironment, run_command};

/// Returns the names and the contents of all files under `path`.
pub fn read_directory_tree(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| read_directory_tree(&entry.unwrap().path())).collect(),
        Err(_) => format!("{}{}", path.display(), String::from_utf8_lossy(&fs::read(path).unwrap_or_default())),
    }
}

/// Returns the text of the database and its journal, or of its `pg_dump`, and of its rejects files and the log.
///
/// Reading a SQLite file releases this process's locks on it, so no `Storage` may be used afterwards.
pub fn read_stored_text(env: &TestEnvironment) -> String {
    let mut text = ["desk", ".local"].map(|directory| read_directory_tree(&env.resolve_path(directory))).concat();
    if env.db_location.starts_with("postgres:") {
        // The default format would hide the text in binary columns.
        let mut command = Command::new("pg_dump");
        text += &run_command(command.arg(&env.db_location).env("PGOPTIONS", "-c bytea_output=escape"), b"").stdout;
    }
    assert!(text.contains("SQLite format 3") || text.contains("COPY triagedesk.audit"), "the database was not read");
    text
}

/// Imports `content`, whether or not rows are rejected, and returns all printed and stored text.
pub fn import_and_capture_output(env: &TestEnvironment, name: &str, content: &str) -> String {
    let import_result = env.run(&["import", &env.write_file(name, content)]);
    env.run_ok(&["triage"]);
    import_result.stdout + &import_result.stderr + &env.run_ok(&["audit", "export"]) + &read_stored_text(env)
}
