//! Composes the queue, case and audit panes: their layout, the focus, and what a change in one means for the others.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::audit::{AuditPane, AuditProps};
use super::case::CasePane;
use super::movement::{Movement, cycle_value};
use super::queue::QueuePane;
use crate::casework::{Link, Route, Tab};
use crate::domain::filter::{QueueFilter, View};
use crate::domain::ids::{AlertId, UserName};
use crate::gate::{Receipt, find_undoable_decision};
use crate::tui::context::Context;
use crate::tui::message::{CaseData, CaseRequest, QueueData, QueueRequest};

/// Below this width, the queue pane is hidden while the case pane has focus.
const WIDE_LAYOUT_MIN_WIDTH: u16 = 120;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pane {
    Queue,
    Case,
    Audit,
}

struct PaneAreas {
    queue: Rect,
    case: Rect,
    audit: Rect,
}

pub struct Workspace {
    queue_pane: QueuePane,
    case_pane: CasePane,
    audit_pane: AuditPane,
    focused_pane: Pane,
    loaded_case_request: Option<CaseRequest>,
    /// The alerts of this console's latest decision.
    last_decided_alerts: Vec<AlertId>,
    /// Whether the audit pane is only its stage line. `None` is true on a short screen.
    is_audit_shrunk: Option<bool>,
}

impl Workspace {
    pub fn new(current_user: UserName) -> Self {
        Self {
            queue_pane: QueuePane::new(current_user),
            case_pane: CasePane::default(),
            audit_pane: AuditPane::new(),
            focused_pane: Pane::Queue,
            loaded_case_request: None,
            last_decided_alerts: Vec::new(),
            is_audit_shrunk: None,
        }
    }

    pub fn queue_pane(&self) -> &QueuePane {
        &self.queue_pane
    }

    pub fn case_pane(&self) -> &CasePane {
        &self.case_pane
    }

    pub fn audit_pane(&self) -> &AuditPane {
        &self.audit_pane
    }

    pub fn get_focused_pane(&self) -> Pane {
        self.focused_pane
    }

    /// Returns `None` unless the case pane has focus.
    pub fn get_link_at_cursor(&self) -> Option<&Link> {
        self.case_pane.get_link_at_cursor().filter(|_| self.focused_pane == Pane::Case)
    }

    /// Returns what Enter opens. The payments behind an answer open from the queue too, as the Ask tab says.
    pub fn get_link_to_open(&self) -> Option<Link> {
        match (self.focused_pane, self.case_pane.get_text_tab_link()) {
            (Pane::Case, Some(link)) | (Pane::Queue, Some(link @ Link::Query(..))) => Some(link),
            _ => self.get_link_at_cursor().cloned(),
        }
    }

    /// Returns the payment or customer that the case pane displays, or otherwise the link under the cursor.
    pub fn get_active_link(&self) -> Option<&Link> {
        match self.case_pane.get_current_route() {
            Some(Route::Link(link @ (Link::Payment(..) | Link::Customer(_)))) => Some(link),
            _ => self.get_link_at_cursor(),
        }
    }

    pub fn get_last_decided_alerts(&self) -> &[AlertId] {
        &self.last_decided_alerts
    }

    /// True if Undo applies to `last_decided_alerts`. The selection advances after a decision, so Undo falls back to
    /// that decision when the current alert has nothing to undo.
    pub fn should_undo_last_decision(&self) -> bool {
        !self.last_decided_alerts.is_empty()
            && self.case_pane.get_current_case().is_none_or(|case| find_undoable_decision(&case.decisions).is_none())
    }

    pub fn build_case_request(&self) -> CaseRequest {
        CaseRequest {
            alert: self.case_pane.get_current_alert().cloned(),
            route: self.case_pane.get_listing_route().cloned(),
            audit: self.audit_pane.build_request(),
            generation: self.queue_pane.get_generation(),
        }
    }

    /// True if the current queue and case requests have loaded or failed.
    pub fn is_loaded(&self) -> bool {
        self.queue_pane.is_loaded() && self.loaded_case_request == Some(self.build_case_request())
    }

    /// Causes the data of all panes to be reloaded.
    pub fn invalidate_data(&mut self) {
        self.queue_pane.invalidate_data();
    }

    /// `data` is `None` if the load failed.
    pub fn handle_queue_loaded(&mut self, request: QueueRequest, data: Option<QueueData>) {
        // If the user navigated to a record while the queue was empty, that record stays displayed.
        let should_keep_history =
            self.queue_pane.get_selected_alert().is_none() && self.case_pane.get_history_depth() > 0;
        if self.queue_pane.handle_loaded(request, data) && !should_keep_history {
            self.show_selected_alert();
        }
    }

    pub fn handle_case_loaded(&mut self, request: CaseRequest, data: CaseData) {
        self.case_pane.handle_loaded(request.route.clone(), data.case, data.draft, data.listing);
        self.audit_pane.handle_loaded(data.audit, data.progress);
        self.loaded_case_request = Some(request);
    }

    pub fn handle_receipt(&mut self, receipt: &Receipt) {
        if receipt.should_advance {
            self.queue_pane.unmark_alerts(&receipt.alert_ids);
        }
        // A decided group stays on the screen, for its dossier.
        let is_group_tab = self.case_pane.get_current_tab() == Some(Tab::Group);
        if receipt.should_advance && !is_group_tab && self.queue_pane.select_next_alert(&receipt.alert_ids) {
            self.show_selected_alert();
            self.focused_pane = Pane::Queue;
        }
        if receipt.can_be_undone {
            self.last_decided_alerts.clone_from(&receipt.alert_ids);
        } else if receipt.alert_ids.len() > 1 && receipt.alert_ids.len() == self.last_decided_alerts.len() {
            // The whole batch has been undone.
            self.last_decided_alerts.retain(|alert| !receipt.alert_ids.contains(alert));
        }
    }

    pub fn show_pending_question(&mut self, alert: AlertId) {
        self.case_pane.set_pending_question(Some(alert));
        self.show_tab(Tab::Ask);
    }

    pub fn clear_pending_question(&mut self) {
        self.case_pane.set_pending_question(None);
    }

    pub fn pin_selection(&mut self) {
        self.queue_pane.pin_selection();
    }

    pub fn set_queue_filter(&mut self, text: String, filter: QueueFilter) {
        self.queue_pane.set_filter(text, filter);
    }

    pub fn show_alerts(&mut self, view: View, text: String, filter: QueueFilter) {
        self.queue_pane.set_filter(text, filter);
        self.queue_pane.set_view(view);
        self.focused_pane = Pane::Queue;
    }

    pub fn cycle_view(&mut self, step: isize) {
        self.queue_pane.cycle_view(step);
        self.focused_pane = Pane::Queue;
    }

    /// Returns false if the current view has a fixed order.
    pub fn cycle_sort(&mut self) -> bool {
        self.queue_pane.cycle_sort()
    }

    /// Returns the alert under the cursor of a listing, or else the displayed one.
    pub fn get_alert_at_cursor(&self) -> Option<&AlertId> {
        match self.get_link_at_cursor() {
            Some(Link::Alert(alert)) => Some(alert),
            _ => self.case_pane.get_current_alert(),
        }
    }

    pub fn set_marked_alerts(&mut self, alerts: Vec<AlertId>) {
        self.queue_pane.set_marked_alerts(alerts);
    }

    /// Marks or unmarks the alert under the cursor, or all the alerts of a folded group, and moves down.
    pub fn toggle_mark(&mut self, context: &Context, area: Rect) -> Result<(), String> {
        let alerts = match self.queue_pane.get_folded_group().filter(|_| self.focused_pane == Pane::Queue) {
            Some(group) => group.alert_ids.clone(),
            None => vec![self.get_alert_at_cursor().ok_or("There is no alert to mark.")?.clone()],
        };
        self.queue_pane.toggle_marks(alerts)?;
        if self.focused_pane == Pane::Queue || matches!(self.get_link_at_cursor(), Some(Link::Alert(_))) {
            self.move_cursor(context, Movement::Rows(1), area);
        }
        Ok(())
    }

    pub fn toggle_fold(&mut self) -> Result<(), String> {
        if self.queue_pane.toggle_fold()? {
            self.show_selected_alert();
        }
        self.focused_pane = Pane::Queue;
        Ok(())
    }

    pub fn toggle_audit_size(&mut self, context: &Context) {
        self.is_audit_shrunk = Some(!self.is_audit_shrunk.unwrap_or(context.has_short_screen()));
    }

    pub fn set_audit_filter(&mut self, text: String) {
        self.audit_pane.set_filter_text(text);
    }

    pub fn toggle_audit_follow(&mut self) {
        self.audit_pane.toggle_follow();
    }

    pub fn toggle_audit_scope(&mut self) {
        self.audit_pane.toggle_scope();
        self.focused_pane = Pane::Audit;
    }

    pub fn focus_pane(&mut self, pane: Pane) {
        self.focused_pane = pane;
    }

    pub fn cycle_focus(&mut self, step: isize) {
        self.focused_pane = cycle_value(&[Pane::Queue, Pane::Case, Pane::Audit], self.focused_pane, step);
    }

    /// Moves the cursor of the focused pane. `area` is the area of the workspace.
    pub fn move_cursor(&mut self, context: &Context, movement: Movement, area: Rect) {
        let areas = self.compute_areas(context, area);
        let count_inner_rows = |area: Rect| usize::from(area.height.saturating_sub(2));
        match self.focused_pane {
            Pane::Queue => {
                if self.queue_pane.move_cursor(movement, areas.queue) {
                    self.show_selected_alert();
                }
            }
            Pane::Case => self.case_pane.move_cursor(context, movement, areas.case),
            Pane::Audit => self.audit_pane.move_cursor(movement, count_inner_rows(areas.audit)),
        }
    }

    pub fn show_tab(&mut self, tab: Tab) {
        self.queue_pane.pin_selection();
        if self.case_pane.show_tab(tab) {
            let is_initial_route = tab == Tab::Case && self.case_pane.get_history_depth() == 1;
            self.focused_pane = if is_initial_route { Pane::Queue } else { Pane::Case };
        }
    }

    pub fn cycle_tab(&mut self, step: isize) {
        if let Some(tab) = self.case_pane.get_current_tab() {
            self.show_tab(cycle_value(Tab::ALL, tab, step));
        }
    }

    pub fn push_route(&mut self, route: Route) {
        self.case_pane.push_route(route);
        self.audit_pane.handle_alert_changed();
        self.focused_pane = Pane::Case;
    }

    /// Undoes one navigation step: leaves the audit pane, a followed link or a tab, or else clears the marks or the queue filter.
    pub fn navigate_back(&mut self) {
        if self.focused_pane == Pane::Audit {
            self.audit_pane.reset_scope_and_filter();
            self.focused_pane = Pane::Queue;
        } else if self.case_pane.pop_route(self.queue_pane.get_selected_alert()) {
            self.audit_pane.handle_alert_changed();
            if self.case_pane.get_history_depth() <= 1 && self.case_pane.get_listing_route().is_none() {
                self.focused_pane = Pane::Queue;
            }
        } else {
            if self.focused_pane == Pane::Queue && self.case_pane.get_current_tab().is_none_or(|tab| tab == Tab::Case) {
                self.queue_pane.clear_marks_or_filter();
            }
            self.case_pane.show_tab(Tab::Case);
            self.focused_pane = Pane::Queue;
        }
    }

    fn show_selected_alert(&mut self) {
        self.case_pane.show_alert(self.queue_pane.get_selected_alert());
        self.audit_pane.handle_alert_changed();
    }

    fn compute_areas(&self, context: &Context, area: Rect) -> PaneAreas {
        let screen = context.screen_size;
        let audit_height = match self.focused_pane {
            Pane::Audit => area.height / 3 * 2,
            Pane::Case if context.has_short_screen() => 0,
            _ if self.is_audit_shrunk.unwrap_or(context.has_short_screen()) => 1,
            _ => (screen.height / 4).clamp(5, 14).min(area.height / 2),
        };
        let [body, audit] = Layout::vertical([Constraint::Fill(1), Constraint::Length(audit_height)]).areas(area);
        let queue_width = match self.focused_pane {
            _ if screen.width >= WIDE_LAYOUT_MIN_WIDTH => (screen.width / 2).min(80),
            Pane::Case => 0,
            _ => (screen.width / 20 * 9).clamp(36, 46).min(screen.width),
        };
        let [queue, case] = Layout::horizontal([Constraint::Length(queue_width), Constraint::Fill(1)]).areas(body);
        PaneAreas { queue, case, audit }
    }

    /// `model_alert` is the alert whose pipeline stages the model is running.
    pub fn render(&self, context: &Context, model_alert: Option<&AlertId>, area: Rect, frame: &mut Buffer) {
        let areas = self.compute_areas(context, area);
        self.queue_pane.render(context, self.focused_pane == Pane::Queue, areas.queue, frame);
        self.case_pane.render(
            context,
            self.queue_pane.get_marked_alerts(),
            self.focused_pane == Pane::Case,
            areas.case,
            frame,
        );
        let is_page_current = self.loaded_case_request.as_ref().is_some_and(|request| {
            request.audit.shows_all_alerts || request.alert.as_ref() == self.case_pane.get_current_alert()
        });
        let audit_props = AuditProps {
            case: self.case_pane.get_current_case(),
            model_alert,
            is_page_current,
            is_focused: self.focused_pane == Pane::Audit,
        };
        self.audit_pane.render(context, &audit_props, areas.audit, frame);
    }
}
