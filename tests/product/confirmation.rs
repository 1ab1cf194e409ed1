//! Only `yes`, typed into a displayed confirmation, commits a decision.

use triagedesk::domain::decision::Verdict;

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::terminal::{DOWN, ESC, Terminal};

/// Opens and closes the help. Keys are handled in order, so all earlier keys have then been handled.
#[track_caller]
fn wait_for_keys_handled(console: &mut Terminal) {
    let help_text = "approve the recommendation";
    console.send_keys("?").wait_for_text(help_text).send_keys(ESC).wait_for_text_absent(help_text);
}

#[test]
fn only_typed_yes_confirms_approval() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    let repeated_keys = "a".repeat(200) + "\r";
    for keys in [
        "\r",
        ESC,
        "y\r",
        "YES\r",
        "YES please\r",
        "yes \r",
        &repeated_keys,
        "the payee says yes\r",
        "\x1b[200~yes\r\x1b[201~",
    ] {
        console
            .send_keys("a")
            .wait_for_confirmation()
            .send_keys(keys)
            .wait_for_text("Nothing was done")
            .wait_for_text_absent("Type yes");
        console.send_keys("gj").wait_for_text_absent("Nothing was done");
    }
    // These keys arrive before the confirmation that they open is displayed.
    for keys in ["ayes\r", "oreason\ryes\r", &format!("d{DOWN}{DOWN}\ryes\r"), "a payee, yes\r", &"ayes\r".repeat(40)] {
        console.send_keys(keys).wait_for_text("Nothing was done").send_keys(ESC);
        wait_for_keys_handled(&mut console);
        console.send_keys("gj").wait_for_text_absent("Nothing was done");
    }
    wait_for_keys_handled(console.send_keys("\x1b[200~ayes\r\x1b[201~"));
    console.send_keys("a").type_yes().send_keys("\x03").wait_for_exit();
    let mut console = env.start_console(&[]);
    console.send_keys("a").type_yes();
    console.hang_up().wait_for_exit();
    assert_eq!((env.list_alert_ids("").len(), env.list_actions()), (10, vec![]));
    assert_contains(&env.run_ok(&["audit", "verify"]), " 0 decisions");

    env.start_console(&[]).send_keys("a").confirm_with_yes().wait_for_text("closed as fraud");
    assert_eq!((env.list_alert_ids("").len(), env.list_actions().len()), (9, 2));
}

#[test]
fn unbracketed_paste_runs_no_command() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    let checkpoint = env.run_ok(&["audit", "checkpoint"]);
    for text in ["customer rang back\r", "note: genuine\r", "zz top\r", "dyes\r", "quit\r"] {
        console
            .send_raw(text)
            .wait_for_text("they ran no command")
            .send_keys("gj")
            .wait_for_text_absent("they ran no command");
    }
    console.send_keys("a").wait_for_confirmation().send_raw("yes\r").wait_for_text("Press Enter on its own");
    assert_eq!(env.run_ok(&["audit", "checkpoint"]), checkpoint);
    console.send_keys("\r").wait_for_text(&format!("closed as {}", Verdict::Fraud));
}

#[test]
fn confirmation_holds_priority_lock_only_during_typing() {
    let env = TestEnvironment::new_sqlite();
    let mut console = env.load_sample().start_console(&[]);
    let is_locked =
        || std::fs::File::open(format!("{}-deciders", env.db_location)).is_ok_and(|file| file.try_lock().is_err());
    console.wait_for_text("┌ ALERT-108").send_keys("a").wait_for_text("Type yes");
    for _ in 0..2 {
        console.wait_until("the priority lock is acquired", |console| {
            console.send_keys("\x7f");
            is_locked()
        });
        console.wait_until("the priority lock is released", |_| !is_locked());
    }
    console
        .confirm_with_yes()
        .wait_for_text("closed as fraud")
        .wait_until("the priority lock is released", |_| !is_locked());
    console
        .send_keys("a")
        .wait_for_text("Type yes")
        .send_keys("\x1a")
        .wait_until("the terminal is restored on suspend", |console| console.is_restored());
    assert!(!is_locked());
}
