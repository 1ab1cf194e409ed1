//! Key bindings and error messages of the config file.

use crate::support::assert_contains;
use crate::support::environment::TestEnvironment;
use crate::support::terminal::ESC;

#[test]
fn keys_can_be_rebound_and_config_errors_report_line_number() {
    let env = TestEnvironment::new_sqlite();
    env.load_sample()
        .write_config("[keys]\napprove = [\"ctrl-a\"]\n[desk]\ndecline_reasons = [{ code = \"ask the branch\" }]");
    let mut console = env.start_console(&[]);
    console
        .wait_for_text("ctrl-a approve")
        .send_keys("\x01")
        .wait_for_text("Type yes")
        .send_keys(ESC)
        .send_keys("d")
        .wait_for_text("ask the branch")
        .send_keys(ESC);
    console
        .send_keys(":sor")
        .wait_for_text("next order")
        .send_keys("\r")
        .wait_for_text("by score")
        .send_keys("?")
        .wait_for_text("ctrl-a           approve the recommendation");
    assert_eq!(env.list_alert_ids("").len(), 10);
    for (config, expected_error) in [
        ("[keys]\n\nconfirm = [\"y\"]", "line 3: there is no command \"confirm\""),
        ("[keys]\napprove = [\"d\"]", "line 2: \"d\" is the key of decline too"),
        ("[keys]\napprove = [\"hyper-x\"]", "line 2: \"hyper-x\" is not a key"),
        ("[model]\nnmae = \"x\"", "line 2: unknown field `nmae`"),
        ("[connector]\nurl = \"http://example.com\"", "line 2: the URL must be https"),
    ] {
        env.write_config(config);
        assert_contains(&env.run_expecting_failure(&["doctor"]), expected_error);
    }
}
