//! The dialogs of quality review: drawing a sample, reading a decision, and agreeing or disagreeing with it.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;

use super::field_form::{Field, FieldForm, FormPurpose};
use super::pager::Pager;
use super::transition::{DialogEvent, Submission, Transition};
use crate::casework::SampleRequest;
use crate::domain::filter::format_term;
use crate::domain::text::join;
use crate::tui::context::Context;
use crate::tui::message::{PendingReview, Task};

const VERDICT_OPTIONS: [&str; 4] = ["any", "fraud", "genuine", "duplicate"];
const SIZE_OPTIONS: [usize; 5] = [5, 10, 20, 50, 100];

struct SamplePurpose;

pub fn build_sample_form() -> FieldForm {
    let fields = vec![
        Field::new_choice("Verdict:", VERDICT_OPTIONS, 0),
        Field::new_choice("Size:   ", SIZE_OPTIONS, 2),
        Field::new_text("Analyst (empty for all):"),
        Field::new_text("Seed (empty for any):   "),
    ];
    FieldForm::new("Draw closed alerts for review".to_owned(), fields, SamplePurpose)
}

impl FormPurpose for SamplePurpose {
    fn update_fields(&self, _fields: &mut [Field]) {}

    fn build_submission(&self, context: &Context, fields: &[Field]) -> Result<Submission, String> {
        let verdict = Some(fields[0].get_index())
            .filter(|index| *index > 0)
            .map(|index| format_term("verdict", VERDICT_OPTIONS[index]));
        let analyst =
            Some(fields[2].get_text()).filter(|name| !name.is_empty()).map(|name| format_term("decided_by", name));
        let seed = match fields[3].get_text() {
            "" => context.now.as_micros() as u32,
            text => text.parse().map_err(|_| "The seed must be a whole number.")?,
        };
        let filter = join(analyst.into_iter().chain(verdict), " ");
        Ok(Submission::StartTask(Task::DrawSample(SampleRequest {
            filter,
            size: SIZE_OPTIONS[fields[1].get_index()],
            seed,
        })))
    }
}

struct OpinionPurpose {
    review: Box<PendingReview>,
    agrees: bool,
}

impl FormPurpose for OpinionPurpose {
    fn update_fields(&self, fields: &mut [Field]) {
        fields[1].is_visible = !self.agrees && self.review.case.can_reopen;
    }

    fn build_submission(&self, _context: &Context, fields: &[Field]) -> Result<Submission, String> {
        let reason = fields[0].get_text().to_owned();
        if reason.is_empty() && !self.agrees {
            return Err("Give a reason.".to_owned());
        }
        let (position, decision) = (self.review.position, Box::new(self.review.case.decision.clone()));
        Ok(Submission::StartTask(Task::SubmitReview {
            position,
            decision,
            agrees: self.agrees,
            reason,
            should_reopen: fields[1].is_checked(),
        }))
    }
}

pub struct ReviewDialog {
    review: Box<PendingReview>,
    pager: Pager,
}

/// The dialog that follows a key.
pub enum ReviewStep {
    Reading(ReviewDialog),
    Opinion(FieldForm),
}

impl ReviewDialog {
    pub fn new(review: Box<PendingReview>) -> Self {
        let title = format!(
            "Review {} of {}: {} as it was decided",
            review.position + 1,
            review.pending_count,
            review.case.decision.alert_id
        );
        Self { pager: Pager::new(title, review.case.paragraphs.clone()), review }
    }

    pub fn handle_key(self, context: &Context, key: KeyEvent) -> Transition<ReviewStep> {
        let Self { review, pager } = self;
        match key.code {
            KeyCode::Char(letter @ ('a' | 'd')) => {
                let (agrees, decision) = (letter == 'a', &review.case.decision);
                let title = format!(
                    "{} with {} on {}",
                    if agrees { "Agree" } else { "Disagree" },
                    decision.actor,
                    decision.alert_id
                );
                let reason_field = Field::new_text(if agrees { "Reason (optional):" } else { "Reason:" });
                let fields = vec![reason_field, Field::new_checkbox("and reopen the alert".to_owned(), false)];
                Transition::keep_open(ReviewStep::Opinion(FieldForm::new(
                    title,
                    fields,
                    OpinionPurpose { review, agrees },
                )))
            }
            KeyCode::Char('n') => {
                Transition::close().with_event(DialogEvent::StartTask(Task::LoadReview(review.position + 1)))
            }
            _ => pager.handle_key(context, key).map(|pager| ReviewStep::Reading(Self { review, pager })),
        }
    }

    pub fn render(&self, context: &Context, frame: &mut Buffer) {
        self.pager.render(context, &[("a", "agree"), ("d", "disagree"), ("n", "skip")], frame);
    }
}
