//! Turns keys into commands, and runs them.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::Console;
use crate::analytics::RowTarget;
use crate::casework::{Link, Route, Tab};
use crate::domain::filter::QueueFilter;
use crate::tui::commands::{CommandHandler, CommandOutcome};
use crate::tui::components::dashboard::DashboardEvent;
use crate::tui::components::dialog::Dialog;
use crate::tui::input_buffer::Keystrokes;
use crate::tui::keymap::Command;
use crate::tui::message::{Effect, ExitReason};

impl Console {
    pub(super) fn replay_deferred_input(&mut self) {
        while let Some(input) =
            self.input_buffer.take_ready_input(self.is_idle(), !self.workspace.queue_pane().is_awaiting_jump_page())
        {
            input.command.into_iter().for_each(|command| self.run_command(command));
            for (keystrokes, at) in input.keys {
                match keystrokes {
                    Keystrokes::Key(key) => self.handle_key(key, at),
                    Keystrokes::Burst(keys) => self.handle_key_burst(keys, at),
                }
            }
        }
    }

    /// True while keys must be buffered until pending data has loaded.
    fn should_defer_keys(&self) -> bool {
        !self.input_buffer.is_empty() || self.dialog.is_none() && self.workspace.queue_pane().is_awaiting_jump_page()
    }

    pub(super) fn handle_key(&mut self, key: KeyEvent, at: Instant) {
        match (key.code, key.modifiers) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => self.request_exit(ExitReason::Quit),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => self.suspend(),
            (KeyCode::Esc, _) if self.input_buffer.has_command() => self.input_buffer.clear(),
            _ if self.should_defer_keys() => self.input_buffer.defer_keys(Keystrokes::Key(key), at),
            _ if self.dialog.is_some() => self.handle_dialog_key(key, at),
            (KeyCode::Char(digit @ '1'..='9'), KeyModifiers::NONE) if self.dashboard.is_open => {
                self.dashboard.show_page(digit as usize - '1' as usize)
            }
            (KeyCode::Char(digit @ '1'..='9'), KeyModifiers::NONE) => {
                self.workspace.show_tab(Tab::ALL[digit as usize - '1' as usize])
            }
            _ if let Some(command) = self.context.settings.keymap.find_command(key) => self.dispatch_command(command),
            _ => {}
        }
    }

    /// Keys read in one batch may be a paste, so they never confirm a decision, and run no command other than cursor
    /// movement or opening the filter.
    pub(super) fn handle_key_burst(&mut self, mut keys: Vec<KeyEvent>, at: Instant) {
        if self.should_defer_keys() {
            return self.input_buffer.defer_keys(Keystrokes::Burst(keys), at);
        }
        if self.dialog.is_none() {
            let commands: Vec<Option<Command>> =
                keys.iter().map(|key| self.context.settings.keymap.find_command(*key)).collect();
            match commands[..] {
                // Key repeat over a slow connection delivers movement keys in batches.
                _ if commands.iter().all(|command| command.is_some_and(Command::is_movement)) => {
                    return keys.into_iter().for_each(|key| self.handle_key(key, at));
                }
                [Some(Command::Filter), ..] => self.handle_key(keys.remove(0), at),
                _ => {
                    let text = "Those keys arrived together, as a paste does, so they ran no command.";
                    return self.status_line.show_info(text);
                }
            }
        }
        let final_enter = keys.pop_if(|key| key.code == KeyCode::Enter);
        for key in keys {
            let Some(dialog) = &self.dialog else { return };
            self.handle_dialog_key(dialog.translate_burst_key(key), at);
        }
        match (final_enter, &self.dialog) {
            (Some(_), Some(Dialog::Confirmation(confirmation))) if confirmation.has_confirmation_word() => {
                let text = "That Enter arrived with other keys, as in a paste. Press Enter on its own to confirm.";
                self.status_line.show_info(text);
            }
            (Some(enter), Some(_)) => self.handle_key(enter, at),
            _ => {}
        }
    }

    pub(super) fn dispatch_command(&mut self, command: Command) {
        match command.needs_loaded_data() && !self.is_idle() {
            true => self.input_buffer.defer_command(command),
            false => self.run_command(command),
        }
    }

    fn run_command(&mut self, command: Command) {
        self.status_line.clear_messages();
        self.workspace.pin_selection();
        let [_, workspace_area, _] = self.compute_areas(self.build_status_lines().len());
        let dashboard_event = match self.dashboard.is_open {
            true => self.dashboard.run_command(&self.context, command, workspace_area),
            false if command == Command::Dashboard => Some(DashboardEvent::Load(self.dashboard.open(self.context.now))),
            false => Some(DashboardEvent::Unhandled),
        };
        match dashboard_event {
            None => return,
            Some(DashboardEvent::Load(period)) => return self.effects.push(Effect::LoadReport(period)),
            Some(DashboardEvent::Open(RowTarget::Payment(payment_id, customer_id))) => {
                return self.workspace.push_route(Route::Link(Link::Payment(payment_id, customer_id)));
            }
            Some(DashboardEvent::Open(RowTarget::Alerts(view, text))) => {
                return match QueueFilter::parse(&text, &[], &self.context.settings.time_zone) {
                    Ok(filter) => self.workspace.show_alerts(view, text, filter),
                    Err(error) => self.status_line.show_error(error),
                };
            }
            Some(DashboardEvent::Unhandled) => {}
        }
        let handler = CommandHandler {
            has_database_error: self.status_line.has_database_error(),
            is_database_empty: self.is_database_empty(),
            context: &self.context,
            workspace: &mut self.workspace,
            workspace_area,
        };
        let outcome = handler.run_command(command);
        self.apply_command_outcome(outcome);
    }

    pub(super) fn apply_command_outcome(&mut self, outcome: Result<CommandOutcome, String>) {
        match outcome {
            Ok(CommandOutcome::Done) => {}
            Ok(CommandOutcome::ShowInfo(text)) => self.status_line.show_info(text),
            Ok(CommandOutcome::OpenDialog(dialog)) => self.open_dialog(dialog),
            Ok(CommandOutcome::StartTask(task)) => self.start_task(task),
            Ok(CommandOutcome::Effect(effect)) => self.effects.push(effect),
            Ok(CommandOutcome::Exit(reason)) => self.request_exit(reason),
            Err(error) => self.status_line.show_error(error),
        }
    }
}
