//! Terminal output, escaping of untrusted text, and restoration of the terminal mode.

use std::process::Command;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::http::{MockServer, build_tool_call_reply};
use crate::support::terminal::{ESC, Terminal};

#[test]
fn quit_and_signals_restore_terminal() {
    let env = TestEnvironment::new_sqlite();
    env.load_sample();
    let exit_triggers: [&dyn Fn(&mut Terminal); 3] =
        [&|console| _ = console.send_keys("q"), &|console| _ = console.send_keys("\x03"), &|console| {
            console.child.send_signal(Signal::SIGTERM)
        }];
    for trigger_exit in exit_triggers {
        let mut console = env.start_console(&[]);
        assert!(!console.is_restored());
        trigger_exit(&mut console);
        assert!(console.wait_for_exit().success() && console.is_restored());
    }
}

#[test]
fn suspend_restores_terminal_and_cancels_confirmation() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    console
        .send_keys("a")
        .wait_for_text("Type yes")
        .send_keys("\x1a")
        .wait_until("the terminal is restored", |console| console.is_restored());
    console.wait_until("the console is redrawn after SIGCONT", |console| {
        console.child.send_signal(Signal::SIGCONT);
        console.get_screen_text().contains("q quit") && console.get_screen_text().contains("ALERT-103")
    });
    assert!(!console.is_restored() && !console.get_screen_text().contains("Type yes"));
}

#[test]
fn panic_on_any_thread_restores_terminal() {
    if std::env::var("PANIC_ON_SCREEN").is_ok() {
        let _screen = triagedesk::tui::Screen::enter().unwrap();
        std::thread::spawn(|| panic!("intentional panic"));
        loop {
            std::thread::park();
        }
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "terminal::panic_on_any_thread_restores_terminal", "--nocapture"])
        .env("PANIC_ON_SCREEN", "1")
        .env("PATH", std::env::var("PATH").unwrap());
    let mut terminal = Terminal::start(command, 80, 24);
    assert_eq!(terminal.wait_for_exit().code(), Some(101));
    assert!(terminal.is_restored());
    assert_contains(&terminal.get_screen_text(), "intentional panic");
    assert_contains(&String::from_utf8_lossy(&terminal.raw_output), "\x1b[?1049h");
}

#[test]
fn idle_console_writes_no_output() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    console.wait_for_text("no model").wait_for_text("GATE waiting");
    // Closing the help causes the last frame, which ends with the sequence that hides the cursor.
    console.send_keys("?").wait_for_text("approve the recommendation").send_keys(ESC);
    console.wait_for_text_absent("approve the recommendation");
    console.wait_until("the frame is complete", |console| console.raw_output.ends_with(b"\x1b[?25l"));
    // The duration is under test: it exceeds the console's 2 s tick interval.
    assert_eq!(console.read_output(Duration::from_secs(3)), Err(RecvTimeoutError::Timeout));
}

#[test]
fn control_characters_in_untrusted_text_are_escaped() {
    let env = TestEnvironment::new_sqlite();
    let payee = r"\u001b]0;owned\u0007\u001b[2J\u009b31m\u202eevil";
    let format_alert = |id, payee, amount| {
        format!(r#"{{"alert_id":"{id}","customer_id":"C{id}","amount":{amount},"currency":"AUD","payee":"{payee}"}}"#)
    };
    env.import_text(
        "a.jsonl",
        &[format_alert("A1", payee, 300), format_alert("東2", "東京商事 💸❤️", 200), format_alert("A3", "plain", 100)]
            .join("\n"),
    );
    let model = MockServer::start_ollama(|_| {
        build_tool_call_reply(&[("\u{1b}]0;owned\u{7} Hello \u{202e}there.", serde_json::json!({}))])
    });
    let mut output = env.run_ok(&["triage", "--ollama-url", &model.url])
        + &env.run_ok(&["ask", "A1", "who is the payee?", "--ollama-url", &model.url]);
    for command in [
        &["queue"][..],
        &["queue", "--json"],
        &["case", "A1"],
        &["case", "A1", "--json"],
        &["audit"],
        &["audit", "--json"],
        &["audit", "export"],
    ] {
        output += &env.run_ok(command);
    }
    assert!(!output.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']));
    assert_contains(&output, r"\x1b]0;owned\x07 Hello \u{202e}there");

    let mut console = env.start_console(&[]);
    console
        .wait_for_text(r"\x1b]0;owned\x07\x1b[2J\x9b31m\u{202e}evil")
        .wait_for_text("100.00 AUD")
        .send_keys("\t\tG\r")
        .wait_for_text("Event ");
    let raw_output = String::from_utf8_lossy(&console.raw_output).into_owned();
    assert!(!raw_output.contains("\x1b]0") && !raw_output.contains(['\u{9b}', '\u{202e}']));
    let screen = console.send_keys(ESC).wait_for_text_absent("Event ").parser.screen();
    let find_column =
        |row, text| (0..140).find(|column| screen.cell(row, *column).unwrap().contents() == text).unwrap();
    assert!((4..6).all(|row| find_column(row, ".") == find_column(3, ".")));
}

#[test]
fn no_color_disables_colours_and_copy_uses_osc_52() {
    let env = TestEnvironment::new_sqlite();
    let mut command = env.load_sample().build_command(&[]);
    command.env("NO_COLOR", "1");
    let mut console = Terminal::start(command, 140, 40);
    console
        .wait_for_text("q quit")
        .select_alert("ALERT-101")
        .send_keys("y")
        .wait_for_text("to copy ALERT-101")
        .send_keys("Y")
        .wait_for_text("to copy the case");
    let raw_output = String::from_utf8_lossy(&console.raw_output);
    let coloured_output = env.start_console(&[]).wait_for_text("┌ ALERT-108").raw_output.clone();
    assert_contains(&String::from_utf8_lossy(&coloured_output), "38;5;");
    assert!(!raw_output.contains("38;5;"));
    assert_contains(&raw_output, "\x1b]52;c;QUxFUlQtMTAx\x07");
    assert_contains(&raw_output, "\x1b]52;c;QUxFUlQtMTAxIMK3");
}

#[test]
fn copy_under_tmux_reports_load_buffer_result() {
    let env = TestEnvironment::new_sqlite();
    env.load_sample();
    for (exit_code, message) in [(0, "Copied ALERT-108 to tmux's paste buffer"), (1, "Not copied")] {
        let script = format!("#!/bin/sh\necho \"$* $(cat)\" >\"$HOME/copied\"\nexit {exit_code}\n");
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        std::fs::set_permissions(env.write_file("bin/tmux", script), mode).unwrap();
        let mut command = env.build_command(&[]);
        command.env("TMUX", "1").env("PATH", format!("{}:/usr/bin:/bin", env.resolve_path("bin").display()));
        Terminal::start(command, 140, 40).wait_for_text("┌ ALERT-108").send_keys("y").wait_for_text(message);
        assert_eq!(std::fs::read_to_string(env.resolve_path("copied")).unwrap(), "load-buffer -w - ALERT-108\n");
    }
}
