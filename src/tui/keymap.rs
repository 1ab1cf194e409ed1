//! Key bindings, used for dispatch, hints, help and the palette. Dialog keys are fixed, so no binding can affect a
//! confirmation.

use anyhow::{Result, anyhow, bail};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Deserialize;

use crate::config::Config;
use crate::domain::named_enum;
use crate::domain::text::{get_line_number, join, parse_toml};

named_enum! {
    Command as "snake_case" {
        Approve, Decline, Override, Burst, DecideMany, Undo,
        Send, Done, Ask, Cancel, Note, DraftNote, Snooze, Claim, Assign, Escalate, Raise, Mark, MarkAll, Accept, Merge, Split, Call, List, Dossier, Review, Rerun,
        PlainFilter, Filter, Find, View, PreviousView, Sort,
        Down, Up, PageDown, PageUp, First, Last, Pane, PreviousPane, Tab, PreviousTab,
        Open, Back, Follow, Log, Group, Money, Fold, Lists, Dashboard, AuditSize, CopyId, CopyCase, DraftRule, Import, Demo, Palette, Help, Quit,
    }
}

impl Command {
    /// True if the command records or undoes a decision.
    pub fn is_decision(self) -> bool {
        self <= Self::Undo
    }

    pub fn is_write(self) -> bool {
        self <= Self::Rerun
    }

    /// True if the command only moves the cursor or switches the pane or tab.
    pub fn is_movement(self) -> bool {
        (Self::Down..=Self::PreviousTab).contains(&self)
    }

    /// True if the command depends on the displayed data and must be deferred until it has loaded.
    pub fn needs_loaded_data(self) -> bool {
        self.is_write() && self != Self::Cancel
            || matches!(self, Self::Open | Self::CopyId | Self::CopyCase | Self::DraftRule | Self::Fold)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct KeyBinding {
    #[serde(rename = "name")]
    pub command: Command,
    pub keys: Vec<String>,
    pub description: String,
    /// If true, the command loses a default key that the configuration gives to another command.
    #[serde(default)]
    is_optional: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Keymap {
    pub commands: Vec<KeyBinding>,
}

/// Only key names go to crokey. `crokey::parse` lowercases its input, so it would read `S` as `s`; it also rejects
/// non-ASCII characters, and accepts chords and `shift-`, which `find_command` never matches.
fn parse_key(text: &str) -> Option<(KeyCode, KeyModifiers)> {
    let prefixes = [("ctrl-", KeyModifiers::CONTROL), ("alt-", KeyModifiers::ALT), ("", KeyModifiers::NONE)];
    let (name, modifiers) =
        prefixes.into_iter().find_map(|(prefix, modifiers)| Some((text.strip_prefix(prefix)?, modifiers)))?;
    let code = match name.parse() {
        Ok(character) => KeyCode::Char(character),
        Err(_) => crokey::parse_key_code(&name.to_ascii_lowercase(), false).ok()?,
    };
    Some((code, modifiers))
}

impl Keymap {
    pub fn new(config: &Config) -> Result<Self> {
        let mut keymap: Self = parse_toml(include_str!("../../assets/keymap.toml")).map_err(|error| anyhow!(error))?;
        let format_location = |offset| {
            config
                .source_file
                .as_ref()
                .map(|(path, text)| format!("{}, line {}", path.display(), get_line_number(text, offset)))
                .unwrap_or_default()
        };
        for binding in keymap.commands.iter_mut().filter(|binding| binding.is_optional) {
            binding.keys.retain(|key| config.keys.values().flatten().all(|other| other != key));
        }
        for (name, keys) in &config.keys {
            let Some(binding) = keymap.commands.iter_mut().find(|binding| binding.command.name() == name.as_ref())
            else {
                bail!(
                    "{}: there is no command \"{name}\"; the commands are {}",
                    format_location(name.span().start),
                    join(Command::ALL, ", ")
                );
            };
            binding.keys.clone_from(keys);
        }
        for (name, key) in config.keys.iter().flat_map(|(name, keys)| keys.iter().map(move |key| (name, key))) {
            let has_same_key = |other_binding: &&KeyBinding| {
                other_binding.command.name() != name.as_ref()
                    && other_binding.keys.iter().any(|bound_key| parse_key(bound_key) == parse_key(key))
            };
            let problem = match parse_key(key) {
                None => "is not a key such as x, X, ctrl-x, alt-x, f2 or pagedown".to_owned(),
                Some(
                    (KeyCode::Char('c' | 'z'), KeyModifiers::CONTROL) | (KeyCode::Char('1'..='9'), KeyModifiers::NONE),
                ) => "cannot be rebound".to_owned(),
                _ if let Some(other_binding) = keymap.commands.iter().find(has_same_key) => {
                    format!("is the key of {} too; rebind that command", other_binding.command)
                }
                _ => continue,
            };
            bail!("{}: \"{key}\" {problem}", format_location(name.span().start));
        }
        Ok(keymap)
    }

    pub fn find_command(&self, key: KeyEvent) -> Option<Command> {
        let pressed_key = Some((key.code, key.modifiers - KeyModifiers::SHIFT));
        self.commands
            .iter()
            .find(|binding| binding.keys.iter().any(|key| parse_key(key) == pressed_key))
            .map(|binding| binding.command)
    }

    /// Returns the first key bound to `command`, or its palette form (`:name`) if it is unbound.
    pub fn get_key_label(&self, command: Command) -> String {
        let first_key =
            self.commands.iter().find(|binding| binding.command == command).and_then(|binding| binding.keys.first());
        first_key.cloned().unwrap_or_else(|| format!(":{command}"))
    }

    /// Returns the bindings whose name or description contains `query`, with name-prefix matches first.
    pub fn search_bindings(&self, query: &str) -> Vec<&KeyBinding> {
        let query = query.trim().to_lowercase();
        let format_name = |binding: &KeyBinding| binding.command.name().replace('_', " ");
        let mut matched_bindings: Vec<&KeyBinding> = self
            .commands
            .iter()
            .filter(|binding| {
                format_name(binding).contains(&query.replace('_', " ")) || binding.description.contains(&query)
            })
            .collect();
        matched_bindings.sort_by_key(|binding| !format_name(binding).starts_with(&query));
        matched_bindings
    }
}

#[cfg(test)]
#[test]
fn parses_documented_key_names() {
    let key_names = "enter esc tab backtab space up down left right home end pageup pagedown backspace delete f1 F12";
    let codes: std::collections::HashSet<_> = key_names.split(' ').map(|name| parse_key(name).unwrap()).collect();
    assert_eq!(codes.len(), 17);
    assert_eq!(parse_key("backtab"), Some((KeyCode::BackTab, KeyModifiers::NONE)));
    assert_eq!(parse_key("S"), Some((KeyCode::Char('S'), KeyModifiers::NONE)));
    assert_eq!(parse_key("alt-é"), Some((KeyCode::Char('é'), KeyModifiers::ALT)));
    assert_eq!(parse_key("ctrl--"), Some((KeyCode::Char('-'), KeyModifiers::CONTROL)));
    assert_eq!(["", "a-b", "shift-a", "hyper-x"].map(parse_key), [None; 4]);
}
