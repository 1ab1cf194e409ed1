//! Inputs that every component may read.

use jiff::tz::TimeZone;
use ratatui::layout::{Position, Rect, Size};

use super::keymap::Keymap;
use crate::config::DeclineReason;
use crate::domain::attributes::AttributeDefinition;
use crate::domain::ids::UserName;
use crate::domain::time::Time;

const MIN_TALL_SCREEN_HEIGHT: u16 = 30;

/// Settings that are constant for the lifetime of the console.
pub struct ConsoleSettings {
    pub current_user: UserName,
    pub keymap: Keymap,
    pub time_zone: TimeZone,
    pub decline_reasons: Vec<DeclineReason>,
    pub model_name: String,
    pub is_read_only: bool,
    pub has_connector: bool,
    pub sends_decisions: bool,
    pub is_demo: bool,
}

pub struct Context {
    pub settings: ConsoleSettings,
    pub screen_size: Size,
    pub now: Time,
    /// As of the latest load of the queue.
    pub attribute_definitions: Vec<AttributeDefinition>,
}

impl Context {
    pub fn has_short_screen(&self) -> bool {
        self.screen_size.height < MIN_TALL_SCREEN_HEIGHT
    }

    pub fn get_screen_area(&self) -> Rect {
        Rect::from((Position::ORIGIN, self.screen_size))
    }
}
