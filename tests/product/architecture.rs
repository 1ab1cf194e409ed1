//! Checks module layering and that the docs match the code.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::import_graph::{build_import_graph, list_files_recursively};
use crate::support::environment::{BINARY, TestEnvironment, get_fixture_path, run_command};

/// Top-level modules. Each may depend only on those listed after it.
const LAYERS: [&str; 23] = [
    "cli",
    "tui",
    "demo",
    "gate",
    "server",
    "casework",
    "analytics",
    "pipeline",
    "outbox",
    "ingest",
    "llm",
    "features",
    "audit",
    "storage",
    "policy",
    "output",
    "http",
    "tls",
    "logging",
    "config",
    "runtime",
    "clock",
    "domain",
];

fn get_source_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn modules_import_only_from_lower_layers() {
    let get_layer_index = |module: &str| {
        let layer = module.split("::").next().unwrap();
        LAYERS.iter().position(|other| *other == layer).unwrap_or_else(|| panic!("{layer} is missing from LAYERS"))
    };
    let graph = build_import_graph(&get_source_directory());
    assert!(graph["gate::recording"].contains("audit::chain"), "the graph does not follow re-exports");
    for (module, targets) in &graph {
        for target in targets {
            assert!(get_layer_index(module) <= get_layer_index(target), "{module} imports from {target}");
        }
    }
}

#[test]
fn sql_stays_in_storage_and_model_code_cannot_write() {
    for path in list_files_recursively(&get_source_directory(), "rs") {
        let is_in = |layer: &str| path.starts_with(get_source_directory().join(layer));
        let text = std::fs::read_to_string(&path).unwrap();
        let text = text.split("#[cfg(test)]").next().unwrap();
        for marker in ["rusqlite", "tokio_postgres", "sea_query", "\"SELECT ", "\"INSERT ", "\"UPDATE "] {
            assert!(is_in("storage") || !text.contains(marker), "{} contains {marker}", path.display());
        }
        let mut words = text.split(|c: char| !c.is_alphanumeric());
        let write_handle =
            words.find(|word| ["Storage", "AsyncStorage", "Database", "WriteTransaction"].contains(word));
        assert!(write_handle.is_none() || !is_in("llm") && !is_in("features"), "{} can write", path.display());
    }
}

#[test]
fn docs_list_every_console_command() {
    let read_project_file =
        |name: &str| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
    let manual = read_project_file("docs/console.md");
    for binding in triagedesk::tui::Keymap::new(&Default::default()).unwrap().commands {
        let row = format!("| `{}` | `{}` | {} |", binding.keys.join("` `"), binding.command, binding.description);
        assert!(manual.contains(&row), "docs/console.md lacks {row}");
    }
}

/// Runs each `sh` code block against the sample database and validates each `toml` code block.
#[test]
fn doc_examples_run_successfully() {
    let (mut executed_count, binary_directory) = (0, Path::new(BINARY).parent().unwrap().display().to_string());
    for page in &list_files_recursively(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"), "md") {
        let (text, base_env) = (std::fs::read_to_string(page).unwrap(), TestEnvironment::new_sqlite());
        let env = TestEnvironment {
            db_location: base_env.resolve_path(".local/share/triagedesk/desk.db").display().to_string(),
            ..base_env
        };
        std::os::unix::fs::symlink(get_fixture_path(""), env.load_sample().resolve_path("fixtures")).unwrap();
        env.write_config("[model]\nenabled = false");
        for (language, block) in text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            match language {
                "toml" if block.starts_with("extends") => {
                    drop(env.run_ok(&["policy", "check", &env.write_file("team.toml", block)]))
                }
                // `presets::documented_user_preset_is_recognised` runs this one.
                "toml" if block.starts_with("description") => {}
                "toml" => drop(env.run_ok(&[
                    "doctor",
                    "--config",
                    &env.write_file("config.toml", block.replace("FRAUD_WEBHOOK_SECRET", "HOOK_SECRET")),
                ])),
                "sh" => {
                    let mut shell = Command::new("sh");
                    shell
                        .args(["-ec", block])
                        .env_clear()
                        .envs(env.build_env_vars())
                        .env("PATH", format!("{binary_directory}:/usr/bin:/bin"))
                        .current_dir(env.resolve_path(""));
                    let result = run_command(&mut shell, b"");
                    assert_eq!(result.exit_code, 0, "{block}{}", result.stderr);
                    executed_count += 1;
                }
                _ => {}
            }
        }
    }
    assert!(executed_count >= 8);
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    let graph = build_import_graph(&get_source_directory());
    let cyclic_imports = crate::import_graph::find_cyclic_imports(&graph);
    assert!(cyclic_imports.is_empty(), "{cyclic_imports:?}");
}
