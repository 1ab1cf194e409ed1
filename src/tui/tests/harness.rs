use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::KeyCode;
use jiff::tz::TimeZone;
use ratatui::layout::Size;

use crate::analytics::{Period, Report};
use crate::config::Config;
use crate::domain::event::Actor;
use crate::domain::time::TimeDelta;
use crate::ingest::{Import, Mapping, Source};
use crate::pipeline::score_pending_alerts;
use crate::pipeline::worker::{ModelStatus, WorkerEvent};
use crate::storage::{AccessMode, Location};
use crate::tui::background::loader::{self, CaseReader};
use crate::tui::background::task_writer::TaskWriter;
use crate::tui::console::Console;
use crate::tui::context::{ConsoleSettings, Context};
use crate::tui::keymap::Keymap;
use crate::tui::message::{Effect, Message, Task};

pub struct ConsoleHarness {
    pub console: Console,
    pub writer: TaskWriter,
    pub clock: Instant,
    pending_tasks: VecDeque<Task>,
    reader: CaseReader,
    _temp_directory: tempfile::TempDir,
}

impl ConsoleHarness {
    pub fn empty() -> Self {
        let (temp_directory, config) = (tempfile::tempdir().unwrap(), Config::default());
        let storage = crate::storage::Database {
            location: Location::File(temp_directory.path().join("desk.db")),
            clock: crate::clock::Clock::System,
        }
        .open(AccessMode::Create)
        .unwrap();
        let settings = ConsoleSettings {
            current_user: "analyst".into(),
            keymap: Keymap::new(&config).unwrap(),
            time_zone: TimeZone::UTC,
            decline_reasons: config.casework.decline_reasons,
            model_name: config.model.name,
            is_read_only: false,
            has_connector: false,
            sends_decisions: false,
            is_demo: false,
        };
        let now = "2026-12-14T10:12:00Z".parse().unwrap();
        let mut console =
            Console::new(Context { settings, screen_size: Size::new(140, 40), now, attribute_definitions: Vec::new() });
        console.update(Message::WorkerEvent(WorkerEvent::Model(ModelStatus::Idle)));
        let reader = CaseReader::new(storage.get_current_user().unwrap(), TimeZone::UTC);
        let writer = TaskWriter {
            tokeniser: Arc::new(storage.load_tokeniser().unwrap()),
            storage,
            has_connector: false,
            claim_duration: TimeDelta::hours(1),
            workers: None,
        };
        Self {
            console,
            writer,
            clock: Instant::now(),
            pending_tasks: VecDeque::new(),
            reader,
            _temp_directory: temp_directory,
        }
    }

    pub fn with_sample_data() -> Self {
        let mut harness = Self::empty();
        harness.import_text(include_str!("../../../fixtures/desk/transactions.csv"));
        harness.import_text(include_str!("../../../fixtures/desk/customers.csv"));
        harness.import_text(include_str!("../../../fixtures/desk/devices.csv"));
        harness.import_text(include_str!("../../../fixtures/desk/alerts.jsonl"));
        harness.import_text("alert_id,customer_id,txn_id,rule\nALERT-111,CUST-1005,T-100246,CARD_VELOCITY\n");
        harness.score_pending_alerts();
        harness.run_until_idle();
        harness
    }

    pub fn import_text(&self, text: &str) {
        let import = Import::prepare(Source::from_text("sample", text.to_owned()), &Mapping::default()).unwrap();
        assert!(import.run(Some(&self.writer.storage), &self.writer.tokeniser, &mut |_| Ok(())).failure.is_none());
    }

    pub fn score_pending_alerts(&self) {
        score_pending_alerts(&self.writer.storage, None, |_| true).unwrap();
    }

    pub fn send_message(&mut self, message: Message) {
        for effect in self.console.update(message) {
            match effect {
                Effect::Task(task) => self.pending_tasks.push_back(*task),
                Effect::LoadReport(period) => self.load_report(period),
                _ => {}
            }
        }
    }

    fn load_report(&mut self, period: Period) {
        let Context { now, settings, .. } = &self.console.context;
        let mut report = Report::compute(&self.writer.storage, period, *now).unwrap();
        report.by_analyst.iter_mut().for_each(|row| row.name = settings.current_user.to_string());
        self.send_message(Message::ReportLoaded(period, Box::new(Ok(report))));
    }

    pub fn press_key(&mut self, key: char) {
        let code = match key {
            '\r' => KeyCode::Enter,
            '\x1b' => KeyCode::Esc,
            '\t' => KeyCode::Tab,
            '↓' => KeyCode::Down,
            '→' => KeyCode::Right,
            c => KeyCode::Char(c),
        };
        self.send_message(Message::Key(code.into(), self.clock));
    }

    pub fn load_queue(&mut self) {
        let request = self.console.build_queue_request();
        let data = self.writer.storage.read(|db| loader::load_queue(db, &request, self.console.context.now)).unwrap();
        self.send_message(Message::QueueLoaded(request, Ok(data)));
    }

    /// Loads the case, replacing timestamps and user names with fixed values for deterministic snapshots.
    pub fn load_case(&mut self) {
        let (request, now, current_user) = (
            self.console.build_case_request(),
            self.console.context.now,
            self.console.context.settings.current_user.clone(),
        );
        let mut data = self.writer.storage.read(|db| self.reader.load_case(db, &request, None, now)).unwrap();
        for event in &mut data.audit.events {
            event.at = now;
            if let Actor::User(user_name) = &mut event.actor {
                user_name.clone_from(&current_user);
            }
        }
        data.case
            .iter_mut()
            .flat_map(|case| &mut case.decisions)
            .for_each(|decision| decision.actor = current_user.clone());
        data.case
            .iter_mut()
            .flat_map(|case| &mut case.notes)
            .for_each(|note| (note.at, note.author) = (now, current_user.clone()));
        self.send_message(Message::CaseLoaded(request, Box::new(Ok(data))));
    }

    pub fn run_next_task(&mut self) {
        if let Some(task) = self.pending_tasks.pop_front() {
            self.send_message(Message::TaskFinished(self.writer.run_task(task)));
        }
    }

    pub fn run_until_idle(&mut self) {
        while !self.console.is_idle() {
            self.run_next_task();
            self.load_queue();
            self.load_case();
        }
    }

    pub fn render_screen(&mut self) -> String {
        let frame = self.console.render_frame();
        self.send_message(Message::FrameDrawn(self.clock));
        let format_row = |row: &[ratatui::buffer::Cell]| {
            row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
        };
        frame.content.chunks(frame.area.width.max(1).into()).map(format_row).collect()
    }

    /// Presses `keys` 200 ms apart. After each key, runs until idle and marks any dialog as drawn.
    pub fn type_keys(&mut self, keys: &str) {
        for key in keys.chars() {
            self.clock += Duration::from_millis(200);
            self.press_key(key);
            self.run_until_idle();
            self.send_message(Message::FrameDrawn(self.clock));
        }
    }
}
