//! The demo and its separate database.

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::terminal::Terminal;

#[test]
fn empty_database_offers_demo_in_separate_database() {
    let env = TestEnvironment::new_sqlite();
    env.write_config("[connector]\ncommand = [\"false\"]");
    let mut console = env.start_console(&[]);
    console.wait_for_text("triagedesk import").send_keys("D").wait_for_text("demo ·").select_alert("ALERT-001");
    console
        .wait_for_text("HIGH_VALUE_NEW_PAYEE_CROSS_BORDER")
        .wait_for_text("8.8× the usual 2,100.00 AUD")
        .wait_for_text("NOVA HOLDINGS")
        .wait_for_text("4 fraud, 1 genuine");
    console
        .select_alert("ALERT-002")
        .wait_for_text("4,200.00 AUD")
        .wait_for_text("(NG)")
        .wait_for_text("T-1002")
        .send_keys("a")
        .wait_for_text("Block card ••4210");
    console
        .confirm_with_yes()
        .wait_for_text("recorded, not sent")
        .send_keys("/\x15Orbit\r")
        .wait_for_text("ALERT-037")
        .send_keys("q")
        .wait_for_exit();

    let demo_env = TestEnvironment {
        db_location: env.resolve_path(".local/share/triagedesk/demo/demo.db").display().to_string(),
        ..TestEnvironment::new_sqlite()
    };
    assert!(demo_env.list_alert_ids("status:closed").contains(&"ALERT-002".to_owned()));
    assert!(env.list_alert_ids("status:closed").is_empty());
    assert_contains(&demo_env.run_ok(&["investigations"]), "9 alerts on 8 customers");
    assert_contains(&demo_env.run_ok(&["audit", "verify"]), "17 decisions");
    assert_contains(&demo_env.run_ok(&["audit", "replay"]), "no difference");
    let mut demo_terminal = Terminal::start(env.load_sample().build_command(&["demo"]), 200, 24);
    assert_eq!(demo_terminal.wait_for_text("holds your own records").wait_for_exit().code(), Some(1));
}
