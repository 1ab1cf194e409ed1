//! The root component. It routes messages to its children, acts on what they return, and composes the frame.

mod dialogs;
mod keys;
mod tasks;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::components::dashboard::Dashboard;
use super::components::dialog::{Dialog, Prompt, Transition};
use super::components::header::Header;
use super::components::key_hints::{build_key_hints, format_hints};
use super::components::status_line::StatusLine;
use super::components::welcome::render_welcome;
use super::components::workspace::Workspace;
use super::context::Context;
use super::input_buffer::InputBuffer;
use super::message::{CaseRequest, Effect, ExitReason, Message, QueueRequest};
use super::widgets::text;
use crate::domain::ids::AlertId;
use crate::pipeline::worker::WorkerEvent;

/// The alerts below the selected one that the model prepares.
const MODEL_LOOKAHEAD_COUNT: usize = 3;

pub struct Console {
    pub context: Context,
    header: Header,
    workspace: Workspace,
    dashboard: Dashboard,
    status_line: StatusLine,
    dialog: Option<Dialog>,
    input_buffer: InputBuffer,
    running_task_count: usize,
    /// True while the dialog is the undo that follows a review, which is recorded even if the undo is cancelled.
    is_reopening: bool,
    /// The effects of the current `update` call.
    effects: Vec<Effect>,
}

impl Console {
    pub fn new(context: Context) -> Self {
        Self {
            header: Header::new(context.settings.is_read_only),
            workspace: Workspace::new(context.settings.current_user.clone()),
            dashboard: Dashboard::default(),
            context,
            status_line: StatusLine::default(),
            dialog: None,
            input_buffer: InputBuffer::default(),
            running_task_count: 0,
            is_reopening: false,
            effects: Vec::new(),
        }
    }

    #[cfg(test)]
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    #[cfg(test)]
    pub fn has_dialog(&self) -> bool {
        self.dialog.is_some()
    }

    pub fn build_queue_request(&self) -> QueueRequest {
        self.workspace.queue_pane().build_request()
    }

    pub fn build_case_request(&self) -> CaseRequest {
        self.workspace.build_case_request()
    }

    /// Returns the displayed alert and those that the analyst is likely to open next.
    pub fn list_model_alerts(&self) -> Vec<AlertId> {
        let next_alerts = self.workspace.queue_pane().iter_next_alerts().take(MODEL_LOOKAHEAD_COUNT);
        self.workspace.case_pane().get_current_alert().into_iter().chain(next_alerts).cloned().collect()
    }

    /// True if the current queue and case requests have loaded and no task is running.
    pub fn is_idle(&self) -> bool {
        self.running_task_count == 0 && self.workspace.is_loaded()
    }

    pub fn is_model_busy(&self) -> bool {
        self.header.is_model_busy()
    }

    fn is_database_empty(&self) -> bool {
        self.workspace.queue_pane().has_no_alerts() && !self.status_line.has_database_error()
    }

    pub fn update(&mut self, message: Message) -> Vec<Effect> {
        match message {
            Message::Key(key, at) => self.handle_key(key, at),
            Message::KeyBurst(keys, at) => self.handle_key_burst(keys, at),
            Message::Paste(text) => self.update_dialog(|dialog, context| dialog.handle_paste(context, &text)),
            Message::Resize(size) => {
                self.context.screen_size = size;
                self.cancel_oversized_confirmation();
            }
            Message::Tick(now) => {
                self.context.now = now;
                self.save_draft();
            }
            Message::FrameDrawn(at) => self.dialog.iter_mut().for_each(|dialog| dialog.mark_drawn(at)),
            Message::Suspend => self.suspend(),
            Message::Quit => self.request_exit(ExitReason::Quit),
            Message::QueueLoaded(request, result) if request == self.build_queue_request() => {
                self.status_line.set_database_error(result.as_ref().err().cloned());
                if let Ok(data) = &result {
                    self.context.attribute_definitions.clone_from(&data.attribute_definitions);
                }
                self.workspace.handle_queue_loaded(request, result.ok());
            }
            Message::CaseLoaded(request, result) if request == self.build_case_request() => {
                self.status_line.set_case_load_error((*result).as_ref().err());
                let data = result.unwrap_or_default();
                self.effects.push(Effect::SetDisplayedAlert(request.alert.clone()));
                self.workspace.handle_case_loaded(request, data);
            }
            Message::QueueLoaded(..) | Message::CaseLoaded(..) => {}
            Message::TaskFinished(outcome) => self.handle_task_finished(outcome),
            Message::WorkerEvent(WorkerEvent::Model(status)) => self.header.set_model_status(status),
            Message::WorkerEvent(WorkerEvent::RemoteDestination(host)) => self.header.set_remote_model_host(host),
            Message::WorkerEvent(WorkerEvent::Answered) => self.workspace.clear_pending_question(),
            Message::WorkerEvent(WorkerEvent::NoteDrafted(alert, result)) => {
                self.update_dialog(|dialog, _| match dialog {
                    Dialog::NoteEditor(editor) => editor.handle_model_draft(&alert, result).map(Dialog::NoteEditor),
                    dialog => Transition::keep_open(dialog),
                })
            }
            Message::WorkerEvent(WorkerEvent::FilterProposed(words, result)) => {
                self.update_dialog(|dialog, _| match dialog {
                    Dialog::Prompt(prompt) => prompt.handle_proposed_filter(&words, result).map(Dialog::Prompt),
                    dialog => Transition::keep_open(dialog),
                })
            }
            Message::WorkerEvent(WorkerEvent::Error(error)) => {
                self.workspace.clear_pending_question();
                self.status_line.show_background_error(error);
            }
            Message::Copied(status) => self.status_line.show_info(status),
            Message::RuleBacktested(text, result) => {
                if let Some(Dialog::RuleEditor(editor)) = &mut self.dialog {
                    editor.set_result(&text, *result);
                }
            }
            Message::ReportLoaded(period, result) => self.dashboard.handle_loaded(period, *result),
            Message::EditorClosed(result) => self.handle_editor_closed(result),
        }
        self.is_reopening &= self.dialog.is_some();
        self.replay_deferred_input();
        std::mem::take(&mut self.effects)
    }

    fn suspend(&mut self) {
        self.dialog.take_if(|dialog| matches!(dialog, Dialog::Confirmation(_)));
        self.save_draft();
        self.effects.push(Effect::Suspend);
    }

    fn request_exit(&mut self, reason: ExitReason) {
        self.save_draft();
        self.dialog = None;
        self.input_buffer.clear();
        self.effects.push(Effect::Exit(reason));
    }

    fn build_status_lines(&self) -> Vec<Line<'static>> {
        let help_text = self.dialog.as_ref().and_then(Dialog::as_prompt).map(Prompt::get_help_text);
        self.status_line.build_lines(help_text, self.context.screen_size.width)
    }

    /// Returns the areas of the header, the workspace and the footer.
    fn compute_areas(&self, status_line_count: usize) -> [Rect; 3] {
        let footer_height = status_line_count as u16 + 1;
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(footer_height)])
            .areas(self.context.get_screen_area())
    }

    pub fn render_frame(&self) -> Buffer {
        let (context, queue) = (&self.context, self.workspace.queue_pane().get_data());
        let mut frame = Buffer::empty(context.get_screen_area());
        let mut footer_lines = self.build_status_lines();
        let [header_area, workspace_area, footer_area] = self.compute_areas(footer_lines.len());
        self.header.render(context, queue, header_area, &mut frame);
        match self.is_database_empty() && self.workspace.case_pane().get_current_route().is_none() {
            _ if self.dashboard.is_open => self.dashboard.render(workspace_area, &mut frame),
            true => render_welcome(context, queue, workspace_area, &mut frame),
            false => self.workspace.render(context, self.header.get_model_alert(), workspace_area, &mut frame),
        }
        footer_lines.extend(match &self.dialog {
            Some(dialog) => dialog.as_prompt().map(|prompt| prompt.build_input_line(footer_area.width)),
            None if self.dashboard.is_open => Some(format_hints(context, self.dashboard.list_key_hints())),
            None => Some(build_key_hints(context, &self.workspace, self.is_database_empty())),
        });
        text::draw_lines(footer_lines, footer_area, &mut frame);
        self.dialog.iter().for_each(|dialog| dialog.render(context, &mut frame));
        frame
    }
}
