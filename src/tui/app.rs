//! The event loop. It only updates the state and renders; background tasks do the database and network I/O.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::tz::TimeZone;
use tokio::sync::mpsc;

use super::background::backend::{AppSenders, Backend};
use super::background::task_writer::WriterCommand;
use super::clipboard;
use super::console::Console;
use super::context::{ConsoleSettings, Context};
use super::input::InputReader;
use super::keymap::Keymap;
use super::message::{Effect, ExitReason, Message};
use super::terminal::{self, Screen};
use crate::clock::Clock;
use crate::config::Config;
use crate::outbox::{Connector, start_decision_feed};
use crate::pipeline::worker::WorkerEvent;
use crate::runtime::{self, TaskGroup};
use crate::storage::{Setting, Storage};

/// How long rendering waits for pending loads, so that the case pane does not flicker on each cursor move.
const LOAD_GRACE_PERIOD: Duration = Duration::from_millis(6);
const INITIAL_LOAD_GRACE_PERIOD: Duration = Duration::from_millis(100);
/// Maximum time that a continuous stream of messages can delay a frame.
const MAX_FRAME_DELAY: Duration = Duration::from_millis(30);
const TICK_INTERVAL: Duration = Duration::from_secs(2);
const SPINNER_TICK_INTERVAL: Duration = Duration::from_millis(250);
const SUSPEND_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_QUEUED_MESSAGES: usize = 1024;

struct App {
    console: Console,
    screen: Screen,
    input: InputReader,
    backend: Backend,
    clock: Clock,
    message_rx: mpsc::Receiver<Message>,
    worker_event_rx: mpsc::Receiver<WorkerEvent>,
    /// Messages that the app itself produced. They are handled before any other.
    follow_up_messages: VecDeque<Message>,
}

/// Runs the console until it exits. Adds its background tasks to `tasks`, and shuts all of them down at the end.
pub fn run(mut tasks: TaskGroup, storage: Storage, config: &Config, is_read_only: bool) -> Result<ExitReason> {
    let is_demo = storage.read(|db| db.settings().get_setting(Setting::Demo))?.is_some();
    let connector = config.connector.as_ref().filter(|_| !is_read_only && !is_demo).map(Connector::new).transpose()?;
    connector.iter().try_for_each(|connector| start_decision_feed(&storage, connector))?;
    let settings = ConsoleSettings {
        current_user: storage.get_current_user()?,
        keymap: Keymap::new(config)?,
        time_zone: TimeZone::system(),
        decline_reasons: config.casework.decline_reasons.clone(),
        model_name: config.model.name.clone(),
        has_connector: connector.is_some(),
        sends_decisions: connector.as_ref().is_some_and(|connector| connector.sends_decisions),
        is_read_only,
        is_demo,
    };
    let ((message_tx, message_rx), (worker_event_tx, worker_event_rx)) =
        (mpsc::channel(MAX_QUEUED_MESSAGES), mpsc::channel(MAX_QUEUED_MESSAGES));
    let (senders, clock) = (AppSenders { message_tx, worker_event_tx }, storage.database().clock.clone());
    let backend = Backend::spawn(&mut tasks, storage, config, is_read_only, connector, &senders)?;
    let (input, screen) = (InputReader::spawn(&mut tasks, &senders.message_tx)?, Screen::enter()?);
    let console = Console::new(Context {
        settings,
        screen_size: screen.get_size()?,
        now: clock.now(),
        attribute_definitions: Vec::new(),
    });
    let follow_up_messages = VecDeque::new();
    let app = App { console, screen, input, backend, clock, message_rx, worker_event_rx, follow_up_messages };
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "console started");
    runtime::block_on(async {
        let result = app.run_event_loop().await;
        tasks.shut_down().await;
        tracing::info!(is_ok = result.is_ok(), "console stopped");
        result
    })
}

impl App {
    async fn run_event_loop(mut self) -> Result<ExitReason> {
        let (mut grace_period, mut last_tick_at) = (INITIAL_LOAD_GRACE_PERIOD, Instant::now());
        let mut next_message = Some(Message::Tick(self.clock.now()));
        loop {
            let frame_started_at = Instant::now();
            self.console.context.now = self.clock.now();
            while let Some(message) = next_message.take() {
                if let Some(exit) = self.handle_message(message).await? {
                    return Ok(exit);
                }
                if frame_started_at.elapsed() < MAX_FRAME_DELAY.max(grace_period) {
                    let max_delay = if self.console.is_idle() { Duration::ZERO } else { grace_period };
                    next_message = self.receive_message(max_delay.saturating_sub(frame_started_at.elapsed())).await;
                }
            }
            grace_period = LOAD_GRACE_PERIOD;
            if !self.screen.draw_frame(self.console.render_frame())? {
                next_message = Some(Message::Resize(self.screen.get_size()?));
                continue;
            }
            self.console.update(Message::FrameDrawn(Instant::now()));
            let tick_interval = if self.console.is_model_busy() { SPINNER_TICK_INTERVAL } else { TICK_INTERVAL };
            if let Some(timeout) = tick_interval.checked_sub(last_tick_at.elapsed()) {
                next_message = self.receive_message(timeout).await;
            }
            if next_message.is_none() {
                (next_message, last_tick_at) = (Some(Message::Tick(self.clock.now())), Instant::now());
            }
        }
    }

    /// Returns `None` if no message arrives within `timeout`.
    async fn receive_message(&mut self, timeout: Duration) -> Option<Message> {
        if let Some(message) = self.follow_up_messages.pop_front() {
            return Some(message);
        }
        tokio::select! {
            biased;
            Some(message) = self.message_rx.recv() => Some(message),
            Some(event) = self.worker_event_rx.recv() => Some(Message::WorkerEvent(event)),
            // A timer would round a zero timeout up to a millisecond.
            () = std::future::ready(()), if timeout.is_zero() => None,
            () = tokio::time::sleep(timeout) => None,
        }
    }

    async fn handle_message(&mut self, message: Message) -> Result<Option<ExitReason>> {
        for effect in self.console.update(message) {
            match effect {
                Effect::Exit(exit) => return Ok(Some(exit)),
                Effect::Task(task) => {
                    let build_rejection =
                        || Message::TaskFinished(Err("Not done: the write queue is full.".to_owned()));
                    self.follow_up_messages.extend(
                        (!self.backend.send_writer_command(WriterCommand::RunTask(Box::new(*task))))
                            .then(build_rejection),
                    );
                }
                Effect::SetDecisionExpected(is_expected) => {
                    _ = self.backend.send_writer_command(WriterCommand::SetDecisionExpected(is_expected))
                }
                Effect::SetDisplayedAlert(alert) => {
                    _ = self.backend.send_writer_command(WriterCommand::SetDisplayedAlert(alert))
                }
                Effect::WorkerCommand(worker_command) => {
                    let build_rejection =
                        || Message::WorkerEvent(WorkerEvent::Error("The question queue is full.".to_owned()));
                    self.follow_up_messages
                        .extend((!self.backend.send_worker_command(worker_command)).then(build_rejection));
                }
                Effect::Copy { label, text } => {
                    self.follow_up_messages.push_back(Message::Copied(clipboard::copy_text(&label, &text)?))
                }
                Effect::BacktestRule(text) => self.backend.replace_backtest(text)?,
                Effect::LoadReport(period) => self.backend.load_report(period)?,
                Effect::OpenEditor(text) => {
                    let edit_result = self.input.with_reader_paused(|| {
                        self.screen.with_terminal_restored(|| terminal::run_external_editor(&text))
                    })?;
                    self.follow_up_messages
                        .push_back(Message::EditorClosed(edit_result.map_err(|error| format!("{error:#}"))));
                }
                Effect::Suspend => {
                    self.backend.prepare_for_suspend(SUSPEND_TIMEOUT).await;
                    self.input.with_reader_paused(|| {
                        self.screen.with_terminal_restored(|| {
                            signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGTSTP)
                        })
                    })??;
                }
            }
        }
        self.backend.set_requests(self.console.build_queue_request(), self.console.build_case_request());
        self.backend.set_model_alerts(self.console.list_model_alerts());
        Ok(None)
    }
}
