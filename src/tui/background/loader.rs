//! Database queries for the queue, case and audit panes.

use anyhow::Result;
use jiff::tz::TimeZone;

use crate::audit;
use crate::casework::build_listing;
use crate::domain::event::{Event, EventPayload, Stage};
use crate::domain::ids::{AlertId, UserName};
use crate::domain::time::Time;
use crate::pipeline::{CaseView, has_stale_groups};
use crate::storage::{AuditQuery, PageCursor, ReadTransaction};
use crate::tui::message::{AuditPage, CaseData, CaseRequest, PipelineProgress, QueueData, QueueRequest};

/// Rows loaded on each side of the cursor; exceeds any expected terminal height.
const ROWS_PER_SIDE: usize = 150;

pub fn load_queue(db: &ReadTransaction, request: &QueueRequest, now: Time) -> Result<QueueData> {
    Ok(QueueData {
        page: db.queue().get_grouped_page(
            &request.query,
            (&request.page_cursor, &request.unfolded_ids),
            ROWS_PER_SIDE,
            now,
        )?,
        outstanding_action_count: db.actions().count_outstanding_actions()?,
        unresolved_alert_count: db.notices().count_unresolved_alerts()?,
        list_proposal_count: db.lists().count_proposals()?,
        has_alerts: db.queue().has_alerts()?,
        has_stale_groups: has_stale_groups(db)?,
        has_payments: db.payments().has_payments()?,
        attribute_definitions: db.attributes().list_definitions()?,
    })
}

pub struct CaseReader {
    current_user: UserName,
    time_zone: TimeZone,
}

impl CaseReader {
    pub fn new(current_user: UserName, time_zone: TimeZone) -> Self {
        Self { current_user, time_zone }
    }

    pub fn load_case(
        &mut self,
        db: &ReadTransaction,
        request: &CaseRequest,
        previous: Option<(&CaseRequest, &CaseData)>,
        now: Time,
    ) -> Result<CaseData> {
        let mut data = CaseData::default();
        // Reuse the previous case data if only the tab or the audit page changed.
        if let Some((_, previous)) = previous
            .filter(|(previous, _)| (&previous.alert, previous.generation) == (&request.alert, request.generation))
        {
            data.case.clone_from(&previous.case);
            data.draft.clone_from(&previous.draft);
            data.progress.clone_from(&previous.progress);
        } else if let Some(alert) = &request.alert {
            data.case = Some(CaseView::load(db, alert, now)?);
            data.draft = db.drafts().get_draft(alert, &self.current_user)?.unwrap_or_default();
            data.progress = load_progress(db, alert)?;
        }
        if let Some(route) = &request.route {
            let policy = db.policies().get_current()?;
            data.listing = build_listing(db, &policy.rules, route, &self.time_zone, now)?;
        }
        if request.audit.shows_all_alerts || request.alert.is_some() {
            data.audit = load_audit_page(db, request)?;
        }
        Ok(data)
    }
}

fn load_audit_page(db: &ReadTransaction, request: &CaseRequest) -> Result<AuditPage> {
    let alert = request.alert.clone().filter(|_| !request.audit.shows_all_alerts);
    let query = AuditQuery {
        alert,
        body_filters: audit::parse_search_terms(&request.audit.filter_text),
        ..AuditQuery::default()
    };
    let load_before = |seq| {
        audit::list_events(
            db,
            &AuditQuery { before_seq: Some(seq), is_newest_first: true, ..query.clone() },
            ROWS_PER_SIDE,
        )
    };
    let load_after = |seq| audit::list_events(db, &AuditQuery { after_seq: Some(seq), ..query.clone() }, ROWS_PER_SIDE);
    let (earlier_events, later_events) = match request.audit.page_cursor {
        PageCursor::First => (Vec::new(), load_after(0)?),
        PageCursor::Last => (load_before(i64::MAX)?, Vec::new()),
        PageCursor::Around(seq) => (load_before(seq)?, load_after(seq - 1)?),
    };
    Ok(AuditPage {
        has_earlier: earlier_events.len() == ROWS_PER_SIDE,
        has_later: later_events.len() == ROWS_PER_SIDE,
        events: [earlier_events, later_events].concat(),
    })
}

fn load_progress(db: &ReadTransaction, alert: &AlertId) -> Result<PipelineProgress> {
    let query = AuditQuery { alert: Some(alert.clone()), is_newest_first: true, ..AuditQuery::default() };
    let (mut pipeline_progress, mut running_stage) = (PipelineProgress::default(), None);
    for Event { at, stage, payload, .. } in audit::list_events(db, &query, ROWS_PER_SIDE)? {
        let mut record_stage = |stage: Stage, duration| {
            pipeline_progress.stage_durations.retain(|(other_stage, _)| *other_stage != stage);
            pipeline_progress.stage_durations.push((stage, duration));
        };
        let is_stage_start = matches!(payload, EventPayload::StageStart { .. });
        if is_stage_start || matches!(payload, EventPayload::ModelDone { .. }) {
            running_stage.take().into_iter().for_each(|(stage, model_started_at): (_, Option<Time>)| {
                record_stage(stage, Some(at - model_started_at.unwrap_or(at)))
            });
        }
        if is_stage_start && stage != Stage::Gate {
            record_stage(stage, None);
            // Only the stages that use the model are timed.
            running_stage = Some((stage, matches!(payload, EventPayload::StageStart { model: Some(_) }).then_some(at)));
        }
        match payload {
            EventPayload::StageFailed { .. } if stage != Stage::Ask => pipeline_progress.failed_stage = Some(stage),
            EventPayload::StageStart { .. } | EventPayload::Scored { .. } => pipeline_progress.failed_stage = None,
            _ => {}
        }
    }
    Ok(pipeline_progress)
}
