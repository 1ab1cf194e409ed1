//! The form that puts an entity on a list, or takes it off.

use super::field_form::{Field, FieldForm, FieldValue, FormPurpose};
use super::time_input::parse_future_time;
use super::transition::Submission;
use crate::domain::entities::NamedEntity;
use crate::domain::lists::{ListChange, ListEntry, ListKind};
use crate::gate::GateRequest;
use crate::tui::context::Context;
use crate::tui::message::Task;

struct ListPurpose {
    entities: Vec<NamedEntity>,
    /// The stored entries of `entities`.
    entries: Vec<ListEntry>,
}

/// `entities` must not be empty.
pub fn build_list_form(entities: Vec<NamedEntity>, entries: Vec<ListEntry>) -> FieldForm {
    let fields = vec![
        Field::new_choice("List:   ", ListKind::ALL, 0),
        Field::new_choice("Entity: ", &entities, 0),
        Field::new_text("Reason: "),
        Field::new_text("Expires (90d, 2027-12-24, or empty for never):"),
    ];
    FieldForm::new("Lists".to_owned(), fields, ListPurpose { entities, entries })
}

impl ListPurpose {
    fn list_removable_entries(&self, fields: &[Field]) -> Vec<&ListEntry> {
        self.entries.iter().filter(|entry| entry.entity == self.entities[fields[1].get_index()].entity).collect()
    }
}

impl FormPurpose for ListPurpose {
    fn update_fields(&self, fields: &mut [Field]) {
        let removals =
            self.list_removable_entries(fields).into_iter().map(|entry| format!("remove from {}", entry.list));
        let options = Vec::from_iter(ListKind::ALL.iter().map(ListKind::to_string).chain(removals));
        let index = Some(fields[0].get_index()).filter(|index| *index < options.len()).unwrap_or(0);
        fields[0].value = FieldValue::Choice { options, index };
        fields[2..].iter_mut().for_each(|field| field.is_visible = index < ListKind::ALL.len());
    }

    fn build_submission(&self, context: &Context, fields: &[Field]) -> Result<Submission, String> {
        let (index, reason) = (fields[0].get_index(), fields[2].get_text().to_owned());
        let change = match ListKind::ALL.get(index) {
            None => ListChange::Remove(self.list_removable_entries(fields)[index - ListKind::ALL.len()].clone()),
            Some(_) if reason.is_empty() => return Err("Give a reason.".to_owned()),
            Some(&list) => {
                let parse_expiry = |text| {
                    let expires_at = parse_future_time(text, context.now, &context.settings.time_zone);
                    expires_at
                        .filter(|at| *at > context.now)
                        .ok_or("The expiry must be in the future: use 12h, 90d or 2027-12-24.")
                };
                let expires_at =
                    Some(fields[3].get_text()).filter(|text| !text.is_empty()).map(parse_expiry).transpose()?;
                let NamedEntity { kind, value, entity } = self.entities[fields[1].get_index()].clone();
                let (author, added_at) = (context.settings.current_user.clone(), context.now);
                ListChange::Add(ListEntry { list, kind, value, entity, reason, author, added_at, expires_at })
            }
        };
        Ok(match change.get_entry().list.needs_confirmation() {
            true => Submission::Confirm(GateRequest::ChangeLists { changes: vec![change], is_import: false }),
            false => Submission::StartTask(Task::ChangeWatchList(change)),
        })
    }
}
