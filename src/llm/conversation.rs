//! The context that an analyst's previous question leaves for the next, from the audit log.

use crate::domain::event::{Actor, Event, EventPayload};
use crate::domain::payment_query::PaymentQuery;

#[derive(Default)]
pub struct Conversation {
    /// The analyst's latest query on the alert, which a follow-up changes.
    pub previous_query: Option<PaymentQuery>,
    /// True if the latest answer asked for the id of a payment.
    pub is_awaiting_id: bool,
}

impl Conversation {
    /// `events` are those of the alert's questions, oldest first.
    pub fn from_events(events: Vec<Event>, analyst: &Actor) -> Self {
        let (mut conversation, mut is_own_question) = (Self::default(), false);
        for event in events {
            match event.payload {
                EventPayload::Question { .. } => is_own_question = event.actor == *analyst,
                EventPayload::ToolCall { args, .. } if is_own_question => {
                    conversation.previous_query = PaymentQuery::from_arguments(&args).or(conversation.previous_query);
                }
                EventPayload::Answer { question, .. } if is_own_question => {
                    conversation.is_awaiting_id = question.is_some()
                }
                _ => {}
            }
        }
        conversation
    }
}
