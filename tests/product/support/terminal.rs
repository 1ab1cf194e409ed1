//! Runs the binary in a pseudo-terminal and parses its output with a terminal emulator.

use std::process::{Command, ExitStatus};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use nix::sys::termios::LocalFlags;

use super::environment::TestEnvironment;
use super::pty::Pty;
use super::{ChildGuard, POLL_INTERVAL, WAIT_TIMEOUT};

pub const ESC: &str = "\x1b";
const FOCUS_GAINED: &str = "\x1b[I";
pub const DOWN: &str = "\x1b[B";
pub const RIGHT: &str = "\x1b[C";

/// A confirmation rejects Enter until it has been displayed for this long, in real time.
pub const MIN_CONFIRMATION_DISPLAY_DURATION: Duration = Duration::from_millis(300);

pub struct Terminal {
    /// Declared before `pty`, so that on drop the process is killed before it can react to the closed terminal.
    pub child: ChildGuard,
    pty: Pty,
    pub parser: vt100::Parser,
    /// Every byte that the program has written.
    pub raw_output: Vec<u8>,
}

impl TestEnvironment {
    /// Starts the console in a 140×40 terminal and waits for the key hints to be rendered.
    pub fn start_console(&self, args: &[&str]) -> Terminal {
        let mut terminal = Terminal::start(self.build_command(args), 140, 40);
        terminal.wait_for_text("q quit");
        terminal
    }
}

impl Terminal {
    pub fn start(command: Command, column_count: u16, row_count: u16) -> Self {
        let (pty, child) = Pty::spawn(&command, column_count, row_count);
        let parser = vt100::Parser::new(row_count.try_into().unwrap(), column_count.try_into().unwrap(), 0);
        Self { child: ChildGuard(child), pty, parser, raw_output: Vec::new() }
    }

    /// Waits up to `timeout` for output, and passes all that is available to `parser`.
    pub fn read_output(&mut self, timeout: Duration) -> Result<(), RecvTimeoutError> {
        let mut bytes = self.pty.read_output(timeout)?;
        while let Ok(next_bytes) = self.pty.read_output(Duration::ZERO) {
            bytes.extend(next_bytes);
        }
        self.parser.process(&bytes);
        self.raw_output.extend(bytes);
        Ok(())
    }

    pub fn get_screen_text(&self) -> String {
        self.parser.screen().contents()
    }

    #[track_caller]
    pub fn wait_until(&mut self, description: &str, mut predicate: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let start_time = Instant::now();
        while !predicate(self) {
            assert!(
                start_time.elapsed() < WAIT_TIMEOUT,
                "timed out after {WAIT_TIMEOUT:?} waiting until: {description}\n{}",
                self.get_screen_text()
            );
            if self.read_output(POLL_INTERVAL) == Err(RecvTimeoutError::Disconnected) {
                assert!(
                    predicate(self),
                    "the process exited while waiting until: {description}\n{}",
                    self.get_screen_text()
                );
                break;
            }
        }
        self
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |terminal| terminal.get_screen_text().contains(text))
    }

    #[track_caller]
    pub fn wait_for_text_absent(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("{text:?} is absent"), |terminal| !terminal.get_screen_text().contains(text))
    }

    /// Sends `bytes` in one write, as a terminal sends a paste.
    pub fn send_raw(&mut self, bytes: &str) -> &mut Self {
        self.pty.writer.write_all(bytes.as_bytes()).unwrap();
        self
    }

    /// Sends `keys` as separate keystrokes. A focus event before each one delimits them independently of timing.
    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        // A bare Esc followed by another byte parses as a different key, so send the unambiguous CSI u encoding.
        if keys == ESC {
            return self.send_raw("\x1b[27u");
        }
        let (mut bytes, mut remaining_keys) = (String::new(), keys);
        while let Some(first_char) = remaining_keys.chars().next() {
            let key_length = match remaining_keys.strip_prefix("\x1b[") {
                Some(paste) if paste.starts_with("200~") => remaining_keys.find("\x1b[201~").unwrap() + 6,
                Some(sequence) => sequence.find(|c| matches!(c, '@'..='~')).unwrap() + 3,
                None if first_char == '\x1b' => remaining_keys.len().min(2),
                None => first_char.len_utf8(),
            };
            bytes.extend([FOCUS_GAINED, &remaining_keys[..key_length]]);
            remaining_keys = &remaining_keys[key_length..];
        }
        self.send_raw(&bytes)
    }

    /// Waits until the confirmation is displayed, has an empty input and no longer rejects Enter as too early.
    #[track_caller]
    pub fn wait_for_confirmation(&mut self) -> &mut Self {
        // The console records the display time after it writes the frame, and ignores input until then. An echoed
        // character therefore proves that the minimum display duration has started.
        self.wait_for_text("Type yes").wait_until("the confirmation echoes input", |terminal| {
            let is_echoed = terminal.get_screen_text().contains("Enter: #");
            if !is_echoed {
                terminal.send_keys("\x7f#");
            }
            is_echoed
        });
        let seen_at = Instant::now();
        self.send_keys("\x7f").wait_for_text_absent("Enter: #");
        std::thread::sleep(MIN_CONFIRMATION_DISPLAY_DURATION.saturating_sub(seen_at.elapsed()));
        self
    }

    /// Types `yes` into the confirmation, without pressing Enter.
    #[track_caller]
    pub fn type_yes(&mut self) -> &mut Self {
        self.wait_for_confirmation().send_keys("yes").wait_for_text("Enter: yes")
    }

    #[track_caller]
    pub fn confirm_with_yes(&mut self) -> &mut Self {
        self.type_yes().send_keys("\r")
    }

    /// Filters the queue down to one alert.
    #[track_caller]
    pub fn select_alert(&mut self, alert_id: &str) -> &mut Self {
        self.send_keys(&format!("/\x15id:{alert_id}\r"))
            .wait_for_text(&format!("/id:{alert_id}"))
            .wait_for_text("1 of 1 ")
            .wait_for_text(&format!("┌ {alert_id} "))
    }

    pub fn is_restored(&self) -> bool {
        let screen = self.parser.screen();
        !screen.alternate_screen()
            && !screen.hide_cursor()
            && !screen.bracketed_paste()
            && self.pty.get_local_flags().contains(LocalFlags::ECHO | LocalFlags::ICANON)
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        let exit_status = self.child.wait_for_exit();
        while self.read_output(WAIT_TIMEOUT).is_ok() {}
        exit_status
    }

    /// Closes the terminal as a lost connection does, and returns the process.
    pub fn hang_up(self) -> ChildGuard {
        self.pty.hang_up();
        self.child
    }
}
