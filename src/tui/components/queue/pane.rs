//! The queue's query, loaded page and selection.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::table::{QueueTable, count_visible_rows};
use crate::domain::filter::{QueueFilter, Sort, View};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::investigation::{Folding, GroupSummary, InvestigationId, MAX_GROUP_ALERTS};
use crate::domain::text::{capitalise_first, format_thousands};
use crate::storage::{PageCursor, QueueQuery};
use crate::tui::components::movement::{Movement, PREFETCH_MARGIN_ROWS, cycle_value};
use crate::tui::context::Context;
use crate::tui::keymap::Command;
use crate::tui::message::{QueueData, QueueRequest};
use crate::tui::widgets::text::{self, WrappedText};
use crate::tui::widgets::theme;

const VIEWS: [View; 6] = [View::Open, View::Mine, View::Snoozed, View::Escalated, View::Handover, View::Closed];

pub struct QueuePane {
    query: QueueQuery,
    filter_text: String,
    page_cursor: PageCursor<AlertId>,
    generation: u64,
    loaded_request: Option<QueueRequest>,
    data: QueueData,
    selected_alert: Option<AlertId>,
    /// Screen row of the selection, preserved when the queue is reordered.
    selected_screen_row: usize,
    /// Keeps the first row selected while alerts are still being scored or grouped, until the user's first command.
    follows_top_row: bool,
    /// Select the first or last row, according to `page_cursor`, when its page has loaded.
    is_jump_pending: bool,
    marked_alerts: BTreeSet<AlertId>,
    unfolded_ids: BTreeSet<InvestigationId>,
}

impl QueuePane {
    pub fn new(current_user: UserName) -> Self {
        Self {
            query: QueueQuery { view: View::Open, sort: Sort::Loss, filter: QueueFilter::default(), current_user },
            filter_text: String::new(),
            page_cursor: PageCursor::First,
            generation: 0,
            loaded_request: None,
            data: QueueData::default(),
            selected_alert: None,
            selected_screen_row: 0,
            follows_top_row: true,
            is_jump_pending: true,
            marked_alerts: BTreeSet::new(),
            unfolded_ids: BTreeSet::new(),
        }
    }

    pub fn get_data(&self) -> &QueueData {
        &self.data
    }

    pub fn get_selected_alert(&self) -> Option<&AlertId> {
        self.selected_alert.as_ref()
    }

    /// Yields the loaded alerts below the selected one.
    pub fn iter_next_alerts(&self) -> impl Iterator<Item = &AlertId> {
        self.data.page.rows.iter().skip(self.get_selected_index().map_or(0, |index| index + 1)).map(|row| &row.alert_id)
    }

    pub fn get_filter_text(&self) -> &str {
        &self.filter_text
    }

    pub fn get_generation(&self) -> u64 {
        self.generation
    }

    pub fn invalidate_data(&mut self) {
        self.generation += 1;
    }

    pub fn build_request(&self) -> QueueRequest {
        QueueRequest {
            query: self.query.clone(),
            page_cursor: self.page_cursor.clone(),
            unfolded_ids: self.unfolded_ids.clone(),
            generation: self.generation,
        }
    }

    /// True if the current request has loaded or failed.
    pub fn is_loaded(&self) -> bool {
        self.loaded_request == Some(self.build_request())
    }

    /// True if a selection jump is pending and its page has not loaded.
    pub fn is_awaiting_jump_page(&self) -> bool {
        self.is_jump_pending && !self.is_loaded()
    }

    /// True if a load has finished and no view contains an alert.
    pub fn has_no_alerts(&self) -> bool {
        self.loaded_request.is_some() && !self.data.has_alerts
    }

    pub fn cycle_view(&mut self, step: isize) {
        self.set_view(cycle_value(&VIEWS, self.query.view, step));
    }

    pub fn set_view(&mut self, view: View) {
        self.query.view = view;
        self.jump_to_page(PageCursor::First);
    }

    /// Returns false if the current view has a fixed order.
    pub fn cycle_sort(&mut self) -> bool {
        let is_sortable = self.query.get_effective_sort().is_some();
        if is_sortable {
            self.query.sort = cycle_value(Sort::ALL, self.query.sort, 1);
            self.jump_to_page(PageCursor::First);
        }
        is_sortable
    }

    pub fn set_filter(&mut self, text: String, filter: QueueFilter) {
        self.filter_text = text;
        if self.query.filter != filter {
            self.query.filter = filter;
            self.jump_to_page(PageCursor::First);
        }
    }

    pub fn get_marked_alerts(&self) -> &BTreeSet<AlertId> {
        &self.marked_alerts
    }

    pub fn set_marked_alerts(&mut self, alerts: Vec<AlertId>) {
        self.marked_alerts = alerts.into_iter().collect();
    }

    pub fn unmark_alerts(&mut self, alerts: &[AlertId]) {
        alerts.iter().for_each(|alert| _ = self.marked_alerts.remove(alert));
    }

    /// Unmarks `alerts` if all are marked, and otherwise marks them.
    pub fn toggle_marks(&mut self, alerts: Vec<AlertId>) -> Result<(), String> {
        match alerts.iter().filter(|alert| !self.marked_alerts.contains(*alert)).count() {
            0 => self.unmark_alerts(&alerts),
            new_count if self.marked_alerts.len() + new_count <= MAX_GROUP_ALERTS => self.marked_alerts.extend(alerts),
            _ => return Err(format!("At most {} alerts can be marked.", format_thousands(MAX_GROUP_ALERTS))),
        }
        Ok(())
    }

    /// Returns the group of the selected row, if the page shows that row as a part of it.
    pub fn get_selected_group(&self) -> Option<(InvestigationId, &GroupSummary)> {
        let row = self.data.page.rows.get(self.get_selected_index()?).filter(|row| row.folding != Folding::Single)?;
        Some((row.investigation_id?, self.data.page.groups.get(&row.investigation_id?)?))
    }

    /// Returns the group that the selected row stands for.
    pub fn get_folded_group(&self) -> Option<&GroupSummary> {
        self.get_selected_group().map(|(_, group)| group).filter(|group| !group.is_unfolded)
    }

    /// Folding selects the group's lead. Returns true if the selection changed.
    pub fn toggle_fold(&mut self) -> Result<bool, String> {
        let (id, group) = self
            .get_selected_group()
            .ok_or("This row is no group. Groups show in the open view, by loss, without a filter.")?;
        if !group.is_unfolded {
            self.unfolded_ids.insert(id);
            return Ok(false);
        }
        self.unfolded_ids.remove(&id);
        let lead =
            self.data.page.rows.iter().find(|row| row.investigation_id == Some(id) && row.folding == Folding::Lead);
        let lead = lead.map(|row| row.alert_id.clone());
        self.request_page_around(lead.clone());
        Ok(self.select_alert(lead))
    }

    /// Clears the marks if there are any, and otherwise the filter. Keeps the selection.
    pub fn clear_marks_or_filter(&mut self) {
        if std::mem::take(&mut self.marked_alerts).is_empty() && !self.filter_text.is_empty() {
            (self.filter_text, self.query.filter) = (String::new(), QueueFilter::default());
            self.request_page_around(self.selected_alert.clone());
        }
    }

    /// `area` is the area of the pane. Returns true if the selection changed.
    pub fn move_cursor(&mut self, movement: Movement, area: Rect) -> bool {
        let page_size = count_visible_rows(area.inner(Margin::new(1, 1)));
        match (movement, self.get_selected_index()) {
            (Movement::First, _) => self.jump_to_page(PageCursor::First),
            (Movement::Last, _) => self.jump_to_page(PageCursor::Last),
            (_, Some(index)) => {
                let target_index = movement.apply_to_index(index, self.data.page.rows.len(), page_size);
                self.selected_screen_row = self
                    .selected_screen_row
                    .min(page_size.saturating_sub(1))
                    .saturating_add_signed(target_index as isize - index as isize);
                return self.select_row(target_index);
            }
            (_, None) => {}
        }
        false
    }

    /// `data` is `None` if the load failed. Returns true if the selection changed.
    pub fn handle_loaded(&mut self, request: QueueRequest, data: Option<QueueData>) -> bool {
        self.loaded_request = Some(request);
        let Some(data) = data else { return false };
        let rows = &data.page.rows;
        if !self.is_jump_pending {
            let contains_selection = rows.iter().any(|row| Some(&row.alert_id) == self.selected_alert.as_ref());
            match contains_selection
                && (data.page.pinned_alert.is_none() || data.page.pinned_alert == self.selected_alert)
            {
                true => self.data = data,
                // Keep the current page until the page around the selection has loaded.
                false => self.request_page_around(self.selected_alert.clone()),
            }
            return false;
        }
        let boundary_alert = if self.page_cursor == PageCursor::First { rows.first() } else { rows.last() }
            .map(|row| row.alert_id.clone());
        self.follows_top_row &= data.page.counts.unscored > 0 || data.has_stale_groups || boundary_alert.is_none();
        (self.is_jump_pending, self.data) = (self.follows_top_row || boundary_alert.is_none(), data);
        self.select_alert(boundary_alert)
    }

    /// Stops following the top row, so that the selected alert stays selected when the queue is reordered.
    pub fn pin_selection(&mut self) {
        if self.follows_top_row && self.selected_alert.is_some() {
            (self.follows_top_row, self.is_jump_pending) = (false, false);
        }
    }

    /// If the selection is in `handled_alerts`, selects the next alert that is not, or else the previous one.
    /// Returns true if the selection changed.
    pub fn select_next_alert(&mut self, handled_alerts: &[AlertId]) -> bool {
        let Some(index) = self
            .get_selected_index()
            .filter(|_| self.selected_alert.as_ref().is_some_and(|alert| handled_alerts.contains(alert)))
        else {
            return false;
        };
        let (rows, handled_alerts) = (&self.data.page.rows, BTreeSet::from_iter(handled_alerts));
        let next_alert = rows[index..]
            .iter()
            .chain(rows[..index].iter().rev())
            .find(|row| !handled_alerts.contains(&row.alert_id))
            .map(|row| row.alert_id.clone());
        self.request_page_around(next_alert.clone());
        self.select_alert(next_alert)
    }

    fn get_selected_index(&self) -> Option<usize> {
        self.data.page.rows.iter().position(|row| Some(&row.alert_id) == self.selected_alert.as_ref())
    }

    /// Returns true if the selection changed.
    fn select_alert(&mut self, alert: Option<AlertId>) -> bool {
        std::mem::replace(&mut self.selected_alert, alert) != self.selected_alert
    }

    /// Returns true if the selection changed.
    fn select_row(&mut self, index: usize) -> bool {
        let Some(alert) = self.data.page.rows.get(index).map(|row| row.alert_id.clone()) else { return false };
        let page = &self.data.page;
        let has_more_below = page.offset + (page.rows.len() as u64) < page.total;
        let should_prefetch = page.offset > 0 && index < PREFETCH_MARGIN_ROWS
            || has_more_below && index + PREFETCH_MARGIN_ROWS >= page.rows.len();
        if should_prefetch || page.pinned_alert.is_some() {
            self.page_cursor = PageCursor::Around(alert.clone());
        }
        self.select_alert(Some(alert))
    }

    fn request_page_around(&mut self, alert: Option<AlertId>) {
        match alert {
            Some(alert) => self.page_cursor = PageCursor::Around(alert),
            None => self.jump_to_page(PageCursor::First),
        }
    }

    fn jump_to_page(&mut self, page_cursor: PageCursor<AlertId>) {
        self.selected_screen_row = if page_cursor == PageCursor::First { 0 } else { usize::MAX };
        self.page_cursor = page_cursor;
        self.is_jump_pending = true;
        self.follows_top_row = false;
        self.invalidate_data();
    }

    pub fn render(&self, context: &Context, is_focused: bool, area: Rect, frame: &mut Buffer) {
        let (page, query, index) = (&self.data.page, &self.query, self.get_selected_index());
        let sort_label = query.get_effective_sort().map_or("latest first".to_owned(), |sort| format!("by {sort}"));
        let filter_label =
            if self.filter_text.is_empty() { String::new() } else { format!(" · /{}", self.filter_text) };
        let position_label = index
            .filter(|_| page.pinned_alert.is_none())
            .map(|index| format!("{} of ", format_thousands(page.offset + index as u64 + 1)))
            .unwrap_or_default();
        let marked_label = match self.marked_alerts.len() {
            0 => String::new(),
            marked_count => format!("{} marked · ", format_thousands(marked_count)),
        };
        let key_hints = [(Command::View, "view"), (Command::Sort, "sort")]
            .map(|(command, description)| (context.settings.keymap.get_key_label(command), description));
        let key_hints = &key_hints[..if query.get_effective_sort().is_some() { 2 } else { 1 }];
        let view_label = capitalise_first(query.view.name());
        // If the title is too wide, omit the sort label rather than the filter, because the filter hides alerts.
        let title = Some(format!("{view_label} · {sort_label}{filter_label}"))
            .filter(|title| filter_label.is_empty() || title.chars().count() + 4 <= area.width.into());
        let block = theme::build_border(is_focused)
            .title(theme::build_title(&title.unwrap_or_else(|| view_label + &filter_label), area.width))
            .title_bottom(text::build_hint_line(
                key_hints.to_vec(),
                0,
                area.width.saturating_sub((marked_label.len() + position_label.len()) as u16 + 12),
            ))
            .title_bottom(
                Line::styled(format!(" {marked_label}{position_label}{} ", format_thousands(page.total)), theme::DIM)
                    .right_aligned(),
            );
        let inner_area = block.inner(area);
        block.render(area, frame);
        if page.rows.is_empty() && self.loaded_request.is_some() {
            let mut wrapped_text = WrappedText::new(inner_area.width);
            let empty_message = if self.filter_text.is_empty() { "Nothing here." } else { "Nothing here matches." };
            wrapped_text.add_prefixed_paragraph(
                Span::raw(" "),
                &format!(
                    "{empty_message} {} shows the next view.",
                    context.settings.keymap.get_key_label(Command::View)
                ),
                theme::DIM,
            );
            return text::draw_lines(wrapped_text.lines, inner_area, frame);
        }
        let table = QueueTable {
            page,
            marked_alerts: &self.marked_alerts,
            selected_index: index.unwrap_or(0),
            selected_screen_row: self.selected_screen_row,
            is_focused,
            shows_deadline: query.get_effective_sort() == Some(Sort::Deadline),
            now: context.now,
        };
        text::draw_lines(table.build_lines(inner_area), inner_area, frame);
    }
}
