//! The case pane's navigation history and loaded data.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::tab_bar::build_tab_bar;
use super::{conversation, listing, text_tabs};
use crate::casework::{Link, Listing, Route, Tab, case_presenter};
use crate::domain::ids::AlertId;
use crate::pipeline::CaseView;
use crate::tui::components::movement::Movement;
use crate::tui::context::Context;
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::theme;

struct HistoryEntry {
    route: Route,
    /// `None` until the user moves the cursor; a listing then defaults to the row of the alerted payment.
    row_index: Option<usize>,
    /// On the Ask tab, the question at the top of the pane.
    exchange_index: usize,
}

#[derive(Default)]
pub struct CasePane {
    /// Navigation stack: the selected alert's tab, then each link followed from it.
    history: Vec<HistoryEntry>,
    case: Option<CaseView>,
    draft: String,
    listing: Listing,
    /// The route that `listing` was loaded for.
    loaded_route: Option<Route>,
    /// The alert whose question is awaiting an answer.
    pending_question_alert: Option<AlertId>,
}

struct TabText {
    lines: Vec<Line<'static>>,
    /// On the Ask tab, the index of each question's first line.
    exchange_starts: Vec<usize>,
}

impl TabText {
    /// Every question can be scrolled to the top, which selects it.
    fn get_max_scroll_offset(&self, body_area: Rect) -> usize {
        self.lines.len().saturating_sub(body_area.height.into()).max(self.exchange_starts.last().copied().unwrap_or(0))
    }
}

fn get_body_area(area: Rect) -> Rect {
    area.inner(Margin::new(if area.width > 60 { 2 } else { 1 }, 1))
}

impl CasePane {
    pub fn get_current_route(&self) -> Option<&Route> {
        self.history.last().map(|entry| &entry.route)
    }

    /// Returns the alert that commands apply to: the last one in `history`.
    pub fn get_current_alert(&self) -> Option<&AlertId> {
        self.history
            .iter()
            .rev()
            .find_map(|entry| if let Route::Tab(alert, _) = &entry.route { Some(alert) } else { None })
    }

    /// Returns `None` while the loaded case belongs to a different alert.
    pub fn get_current_case(&self) -> Option<&CaseView> {
        self.case.as_ref().filter(|case| Some(&case.row.alert_id) == self.get_current_alert())
    }

    /// Returns the current case unless a linked record or a search result is displayed instead.
    pub fn get_displayed_case(&self) -> Option<&CaseView> {
        self.get_current_case().filter(|_| self.get_current_tab().is_some())
    }

    pub fn get_current_tab(&self) -> Option<Tab> {
        if let Route::Tab(_, tab) = self.get_current_route()? { Some(*tab) } else { None }
    }

    /// Returns the current route if it is rendered as a listing rather than as text.
    pub fn get_listing_route(&self) -> Option<&Route> {
        self.get_current_route().filter(|route| !matches!(route, Route::Tab(_, Tab::Case | Tab::Notes | Tab::Ask)))
    }

    pub fn get_link_at_cursor(&self) -> Option<&Link> {
        let (_, link) = self.get_current_listing()?.rows.get(self.get_row_index())?;
        link.as_ref()
    }

    /// Returns the case's leads on the Case tab, and the selected answer's payments on the Ask tab.
    pub fn get_text_tab_link(&self) -> Option<Link> {
        let case = self.get_displayed_case()?;
        let alert = case.row.alert_id.clone();
        match self.get_current_tab()? {
            Tab::Case => case.model_notes.as_ref()?.leads.first().map(|_| Link::Leads(alert)),
            Tab::Ask => {
                conversation::find_query(case, self.get_exchange_index()).map(|query| Link::Query(alert, query))
            }
            _ => None,
        }
    }

    pub fn get_draft(&self) -> &str {
        &self.draft
    }

    pub fn get_history_depth(&self) -> usize {
        self.history.len()
    }

    pub fn has_pending_question(&self) -> bool {
        self.pending_question_alert.is_some()
    }

    pub fn set_pending_question(&mut self, alert: Option<AlertId>) {
        self.pending_question_alert = alert;
    }

    pub fn handle_loaded(&mut self, route: Option<Route>, case: Option<CaseView>, draft: String, listing: Listing) {
        self.loaded_route = route;
        self.case = case;
        self.draft = draft;
        self.listing = listing;
    }

    /// Replaces the history with the Case tab of `alert`, or clears it if `alert` is `None`.
    pub fn show_alert(&mut self, alert: Option<&AlertId>) {
        self.history.clear();
        if let Some(alert) = alert {
            self.push_route(Route::Tab(alert.clone(), Tab::Case));
        }
    }

    /// Returns false if the current route has no tabs.
    pub fn show_tab(&mut self, tab: Tab) -> bool {
        let Some(HistoryEntry { route: Route::Tab(_, current_tab), row_index, exchange_index }) =
            self.history.last_mut()
        else {
            return false;
        };
        (*current_tab, *row_index, *exchange_index) = (tab, None, 0);
        true
    }

    pub fn push_route(&mut self, route: Route) {
        let route = if let Route::Link(Link::Alert(alert)) = route { Route::Tab(alert, Tab::Case) } else { route };
        self.history.push(HistoryEntry { route, row_index: None, exchange_index: 0 });
    }

    /// Returns to the previous route, or to `selected_alert` if there is none. Returns false if the history holds
    /// nothing but a tab of `selected_alert`.
    pub fn pop_route(&mut self, selected_alert: Option<&AlertId>) -> bool {
        match &self.history[..] {
            [] => return false,
            [HistoryEntry { route: Route::Tab(alert, _), .. }] if Some(alert) == selected_alert => return false,
            [_] => self.show_alert(selected_alert),
            _ => _ = self.history.pop(),
        }
        true
    }

    /// Moves the cursor of a listing, or scrolls a text tab. `area` is the area of the pane.
    pub fn move_cursor(&mut self, context: &Context, movement: Movement, area: Rect) {
        let body_area = get_body_area(area);
        let text = self.build_text(context, body_area.width);
        let (position_count, page_size) = match self.get_current_listing() {
            Some(listing) => (listing.rows.len(), listing::get_page_size(listing, body_area)),
            None => (text.get_max_scroll_offset(body_area) + 1, area.height.saturating_sub(4).into()),
        };
        let row_index = movement.apply_to_index(self.get_row_index(), position_count, page_size);
        if let Some(entry) = self.history.last_mut() {
            entry.row_index = Some(row_index);
            entry.exchange_index = text.exchange_starts.partition_point(|start| *start <= row_index).saturating_sub(1);
        }
    }

    /// Returns `None` on a text tab, and while the loaded listing belongs to a different route.
    fn get_current_listing(&self) -> Option<&Listing> {
        (self.get_listing_route()? == self.loaded_route.as_ref()?).then_some(&self.listing)
    }

    fn get_row_index(&self) -> usize {
        let alerted_row_index = self.get_current_listing().and_then(|listing| listing.alerted_row_index);
        self.history.last().and_then(|entry| entry.row_index).or(alerted_row_index).unwrap_or(0)
    }

    fn get_exchange_index(&self) -> usize {
        self.history.last().map_or(0, |entry| entry.exchange_index)
    }

    fn build_text(&self, context: &Context, width: u16) -> TabText {
        let (mut wrapped_text, mut exchange_starts) = (WrappedText::new(width), Vec::new());
        match self.get_current_tab().zip(self.get_current_case()) {
            Some((Tab::Case, case)) => text_tabs::add_case_summary(context, case, width, &mut wrapped_text),
            Some((Tab::Notes, case)) => text_tabs::add_notes(context, case, &self.draft, &mut wrapped_text),
            Some((Tab::Ask, case)) => {
                let is_answer_pending = self.pending_question_alert.as_ref() == Some(&case.row.alert_id);
                let state = (self.get_exchange_index(), is_answer_pending);
                exchange_starts = conversation::add_conversation(context, case, state, &mut wrapped_text);
            }
            _ => {}
        }
        TabText { lines: wrapped_text.lines, exchange_starts }
    }

    pub fn render(
        &self,
        context: &Context,
        marked_alerts: &BTreeSet<AlertId>,
        is_focused: bool,
        area: Rect,
        frame: &mut Buffer,
    ) {
        let title = match (self.get_current_route(), self.get_current_case()) {
            (Some(Route::Tab(..)), Some(case)) => case_presenter::format_title(case),
            (Some(Route::Tab(alert, _)), None) => alert.to_string(),
            _ => self.get_current_listing().map(|listing| listing.title.clone()).unwrap_or_default(),
        };
        let mut block = theme::build_border(is_focused);
        if !title.is_empty() {
            block = block.title(theme::build_title(
                &format!("{}{title}", "‹ ".repeat(self.history.len().saturating_sub(1).min(3))),
                area.width,
            ));
        }
        if let Some(tab) = self.get_current_tab() {
            block = block.title_bottom(build_tab_bar(&context.settings.keymap, tab, area.width));
        }
        let body_area = get_body_area(area);
        let tab_text = self.build_text(context, body_area.width);
        let (scroll_offset, lines) =
            (self.get_row_index().min(tab_text.get_max_scroll_offset(body_area)), tab_text.lines);
        if lines.len() > scroll_offset + usize::from(body_area.height) {
            block = block.title_bottom(Line::styled(" ↓ ", theme::BOLD).right_aligned());
        }
        block.render(area, frame);
        if let Some(listing) = self.get_current_listing() {
            listing::render_listing(
                context,
                listing,
                (self.get_row_index(), marked_alerts),
                is_focused,
                body_area,
                frame,
            );
        }
        text::draw_lines(lines.into_iter().skip(scroll_offset), body_area, frame);
    }
}
