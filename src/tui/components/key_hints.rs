//! The footer row that lists the commands available for the focused pane and the displayed case.

use ratatui::text::Line;

use super::workspace::{Pane, Workspace};
use crate::casework::{Link, Route, Tab};
use crate::domain::case::Recommendation;
use crate::domain::decision::Action;
use crate::domain::investigation::Investigation;
use crate::pipeline::CaseView;
use crate::tui::context::Context;
use crate::tui::keymap::Command::{self, *};
use crate::tui::widgets::text;

type Hint = (Command, &'static str);

/// What the marks and the filter allow. These come first, since they are what the analyst is doing.
fn list_selection_hints(workspace: &Workspace) -> Vec<Hint> {
    let (queue_pane, is_in_queue) = (workspace.queue_pane(), workspace.get_focused_pane() == Pane::Queue);
    if !queue_pane.get_marked_alerts().is_empty() {
        return vec![
            (DecideMany, "decide marked"),
            (Mark, "mark"),
            (Merge, "merge here"),
            (Split, "split off"),
            (MarkAll, "unmark"),
        ];
    }
    let undo_hint =
        (is_in_queue && workspace.should_undo_last_decision() && workspace.get_last_decided_alerts().len() > 1)
            .then_some((Undo, "undo"));
    let filter_hints = [(MarkAll, "mark all"), (Back, "clear filter")]
        .into_iter()
        .filter(|_| is_in_queue && !queue_pane.get_filter_text().is_empty());
    let fold_hint = queue_pane
        .get_selected_group()
        .filter(|_| is_in_queue)
        .map(|(_, group)| (Fold, if group.is_unfolded { "fold" } else { "unfold" }));
    let group_hint = queue_pane.get_folded_group().filter(|_| is_in_queue).map(|_| (DecideMany, "decide all"));
    undo_hint.into_iter().chain(filter_hints).chain(fold_hint).chain(group_hint).collect()
}

fn list_group_hints(case: &CaseView, investigation: &Investigation) -> Vec<Hint> {
    let hints = [
        investigation.iter_open_members().next().map(|_| (DecideMany, "decide all")),
        Some((Dossier, "dossier")),
        case.row.is_closed().then_some((Undo, "undo")),
        Some((Money, "money")),
        (investigation.count_suggested_members() > 0).then_some((Accept, "accept")),
    ];
    hints
        .into_iter()
        .flatten()
        .chain([(Mark, "mark"), (Split, "split off"), (Note, "shared note"), (Assign, "owner")])
        .collect()
}

fn list_case_hints(context: &Context, workspace: &Workspace, case: &CaseView) -> Vec<Hint> {
    let pending_approval = case.decisions.last().filter(|decision| decision.payload.pending_actions.is_some());
    let (is_review, is_closed) = (case.row.recommendation == Some(Recommendation::Review), case.row.is_closed());
    let tab = workspace.case_pane().get_current_tab();
    let hints = [
        matches!(tab, Some(Tab::Devices | Tab::Payee | Tab::Links)).then_some((List, "block or watch")),
        case.investigation.as_ref().map(|_| (Group, "group")),
        (pending_approval.is_some() || !is_review && !is_closed).then_some((Approve, "approve")),
        pending_approval.and_then(|decision| decision.payload.batch_id).map(|_| (DecideMany, "approve all")),
        Some(if is_closed { (Undo, "undo") } else { (Decline, "decline") }),
        Some((
            Override,
            if is_closed {
                "act further"
            } else if is_review {
                "decide"
            } else {
                "override"
            },
        )),
        (tab == Some(Tab::Money)).then_some((List, "list")),
        (!is_closed && !case.burst_alert_ids.is_empty()).then_some((Burst, "burst")),
        (context.settings.has_connector && case.actions.iter().any(Action::needs_confirmation))
            .then_some((Send, "send")),
        case.actions.iter().any(|action| action.state.is_outstanding()).then_some((Done, "done by hand")),
        (tab != Some(Tab::Money)).then_some((Money, "money")),
        Some((Ask, "ask")),
        Some((Note, if workspace.case_pane().get_draft().is_empty() { "note" } else { "draft" })),
    ];
    hints.into_iter().flatten().collect()
}

pub fn build_key_hints(context: &Context, workspace: &Workspace, is_database_empty: bool) -> Line<'static> {
    let (mut hints, focused_pane, case_pane) = (Vec::new(), workspace.get_focused_pane(), workspace.case_pane());
    let case = case_pane.get_displayed_case().filter(|_| focused_pane != Pane::Audit);
    let group =
        case.and_then(|case| case.investigation.as_ref()).filter(|_| case_pane.get_current_tab() == Some(Tab::Group));
    hints.extend(case_pane.has_pending_question().then_some((Cancel, "cancel question")));
    hints.extend([(Import, "import"), (Demo, "demo")].into_iter().filter(|_| is_database_empty));
    match focused_pane {
        Pane::Audit => hints.extend(workspace.audit_pane().list_key_hints()),
        Pane::Case | Pane::Queue => hints.extend(list_selection_hints(workspace)),
    }
    hints.extend(case.zip(group).into_iter().flat_map(|(case, group)| list_group_hints(case, group)));
    hints.extend(workspace.get_link_to_open().map(|link| match link {
        Link::Leads(_) => (Open, "leads"),
        Link::Query(..) => (Open, "payments"),
        Link::Trace(..) => (Open, "follow"),
        _ => (Open, "open"),
    }));
    hints.extend((focused_pane == Pane::Case).then_some((Back, "back")));
    match case {
        Some(case) if group.is_none() => hints.extend(list_case_hints(context, workspace, case)),
        None if case_pane.get_current_route() == Some(&Route::Lists) => hints.push((List, "change")),
        None if focused_pane == Pane::Case => {
            hints.extend([(Raise, "raise an alert"), (List, "list"), (CopyId, "copy id")])
        }
        _ => {}
    }
    if focused_pane == Pane::Queue {
        hints.extend(workspace.should_undo_last_decision().then_some((Undo, "undo")));
        hints.extend([
            (Filter, "filter"),
            (Command::Pane, "pane"),
            (Find, "find"),
            (Dashboard, "dashboard"),
            (Mark, "mark"),
            (PlainFilter, "filter in words"),
        ]);
    }
    if case.is_some_and(|case| !case.row.is_closed()) {
        hints.extend([
            (Call, "call"),
            (Snooze, "snooze"),
            (Claim, "claim"),
            (Assign, "assign"),
            (Escalate, "escalate"),
        ]);
    }
    hints.extend([(Palette, "commands"), (Help, "help"), (Quit, "quit")]);
    let mut listed_commands = Vec::new();
    hints.retain(|(command, _)| {
        let is_repeated = listed_commands.contains(command);
        listed_commands.push(*command);
        !(is_repeated || context.settings.is_read_only && command.is_write())
    });
    format_hints(context, hints)
}

/// The last two of `hints` are always shown.
pub fn format_hints(context: &Context, hints: Vec<Hint>) -> Line<'static> {
    let hints =
        hints.into_iter().map(|(command, description)| (context.settings.keymap.get_key_label(command), description));
    text::build_hint_line(hints.collect(), 2, context.screen_size.width)
}
