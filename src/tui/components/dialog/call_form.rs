//! The form that records a call to the customer.

use super::field_form::{Field, FieldForm, FormPurpose};
use super::transition::Submission;
use crate::casework::CaseCommand;
use crate::domain::call::{Call, CallChannel};
use crate::domain::ids::{AlertId, CustomerId};
use crate::domain::text::label_id;
use crate::tui::context::Context;
use crate::tui::message::Task;

const RECOGNITION_OPTIONS: [(&str, Option<bool>); 3] = [("unsure", None), ("no", Some(false)), ("yes", Some(true))];

struct CallPurpose(AlertId);

pub fn build_call_form(alert_id: &AlertId, customer_id: &CustomerId) -> FieldForm {
    let fields = vec![
        Field::new_choice("Channel:   ", CallChannel::ALL, 0),
        Field::new_choice("Reached:   ", ["yes", "no"], 0),
        Field::new_choice("Recognises:", RECOGNITION_OPTIONS.map(|(label, _)| label), 0),
        Field::new_text("Statement: "),
    ];
    let title = format!("Call to {} about {alert_id}", label_id("customer", customer_id.as_str()));
    FieldForm::new(title, fields, CallPurpose(alert_id.clone()))
}

impl FormPurpose for CallPurpose {
    fn update_fields(&self, fields: &mut [Field]) {
        let is_reached = fields[1].get_index() == 0;
        fields[2..].iter_mut().for_each(|field| field.is_visible = is_reached);
    }

    fn build_submission(&self, _context: &Context, fields: &[Field]) -> Result<Submission, String> {
        let is_reached = fields[1].get_index() == 0;
        let call = Call {
            channel: CallChannel::ALL[fields[0].get_index()],
            is_reached,
            is_recognised: RECOGNITION_OPTIONS[fields[2].get_index()].1.filter(|_| is_reached),
            statement: Some(fields[3].get_text().to_owned()).filter(|statement| !statement.is_empty()),
        };
        if is_reached && call.is_recognised.is_none() && call.statement.is_none() {
            return Err("Say whether the customer recognises the payment, or give their statement.".to_owned());
        }
        Ok(Submission::StartTask(Task::CaseCommand(self.0.clone(), CaseCommand::Call(call))))
    }
}
