//! The error of an import that cannot tell how to read a file, with the options that would settle it.

use std::fmt;

use crate::domain::text::join;
use crate::ingest::mapping::Mapping;

/// The end of an option's value that the user must fill in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Placeholder {
    pub text: &'static str,
    /// A valid value, with which the remaining questions can be found.
    pub example: &'static str,
}

pub const ID_PLACEHOLDER: Placeholder = Placeholder { text: "<ID>", example: "A1" };
pub const DATE_PLACEHOLDER: Placeholder = Placeholder { text: "<YYYY-MM-DD>", example: "2000-01-01" };
pub const ZONE_PLACEHOLDER: Placeholder = Placeholder { text: "<ZONE>", example: "UTC" };
pub const CURRENCY_PLACEHOLDER: Placeholder = Placeholder { text: "<CODE>", example: "EUR" };
pub const COLUMN_PLACEHOLDER: Placeholder = Placeholder { text: "<COLUMN>", example: "" };
pub const PLACEHOLDERS: [Placeholder; 5] =
    [ID_PLACEHOLDER, DATE_PLACEHOLDER, ZONE_PLACEHOLDER, CURRENCY_PLACEHOLDER, COLUMN_PLACEHOLDER];

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    /// Empty if the options explain themselves.
    pub description: String,
    /// Each command-line option's name without dashes, and its value, which is empty for a flag.
    options: Vec<(String, String)>,
}

/// Quotes `argument` for a POSIX shell.
pub fn quote_argument(argument: &str) -> String {
    let is_plain = !argument.is_empty() && argument.chars().all(|c| c.is_alphanumeric() || "-_./=:+,@".contains(c));
    if is_plain { argument.to_owned() } else { format!("'{}'", argument.replace('\'', r"'\''")) }
}

impl Answer {
    pub fn new(description: impl Into<String>) -> Self {
        Self { description: description.into(), options: Vec::new() }
    }

    pub fn with_option(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.options.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn add_options(&mut self, other: Self) {
        self.options.extend(other.options);
    }

    pub fn with_flag(self, name: &str) -> Self {
        self.with_option(name, "")
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options.iter().any(|(other, _)| other == name)
    }

    pub(super) fn prepend_option(&mut self, name: &str, value: &str) {
        self.options.insert(0, (name.to_owned(), value.to_owned()));
    }

    pub fn get_placeholder(&self) -> Option<Placeholder> {
        let (_, value) = self.options.last()?;
        PLACEHOLDERS.into_iter().find(|placeholder| value.ends_with(placeholder.text))
    }

    pub fn fill_placeholder(&self, text: &str) -> Self {
        let mut answer = self.clone();
        if let Some((placeholder, (_, value))) = self.get_placeholder().zip(answer.options.last_mut()) {
            value.replace_range(value.len() - placeholder.text.len().., text);
        }
        answer
    }

    pub fn fill_example(&self) -> Self {
        self.fill_placeholder(self.get_placeholder().map_or("", |placeholder| placeholder.example))
    }

    /// Formats the options as they are typed in a shell.
    pub fn format_options(&self) -> String {
        let format_option = |(name, value): &(String, String)| match value.as_str() {
            "" => format!("--{name}"),
            value => format!("--{name} {}", quote_argument(value)),
        };
        join(self.options.iter().map(format_option), " ")
    }

    pub fn apply_to(&self, mapping: &mut Mapping) -> anyhow::Result<()> {
        self.options.iter().try_for_each(|(name, value)| mapping.apply_option(name, value))
    }
}

/// One column of a file, for display. Its samples have no card number and no secret.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ColumnSummary {
    pub heading: String,
    /// How an option names the column: by its heading, or as `#N`.
    pub reference: String,
    pub samples: String,
    pub role: ColumnRole,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum ColumnRole {
    /// The names of the fields that the column is bound to.
    Fields(Vec<&'static str>),
    #[default]
    Attribute,
    Entity,
    Ignored,
    Secret,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{text}; pass {}", join(answers.iter().map(Answer::format_options), " or "))]
pub struct Question {
    /// The index of the file among those that are planned together.
    pub request_index: usize,
    pub text: String,
    /// The most likely answer is first.
    pub answers: Vec<Answer>,
    /// The indexes of the columns in question.
    pub column_indexes: Vec<usize>,
    /// All columns of the file, with the roles that were inferred before the question arose.
    pub columns: Vec<ColumnSummary>,
}

impl Question {
    pub fn new(text: impl Into<String>, answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers = answers.into_iter().collect();
        Self { request_index: 0, text: text.into(), answers, column_indexes: Vec::new(), columns: Vec::new() }
    }

    pub fn about_columns(self, column_indexes: impl IntoIterator<Item = usize>) -> Self {
        Self { column_indexes: column_indexes.into_iter().collect(), ..self }
    }

    pub fn from_missing_zone(text: impl Into<String>) -> Self {
        let answers = [("such as Europe/Paris or +10:00", ZONE_PLACEHOLDER.text), ("", "UTC")];
        Self::new(text, answers.map(|(description, zone)| Answer::new(description).with_option("timezone", zone)))
    }

    pub fn iter_columns_in_question(&self) -> impl Iterator<Item = &ColumnSummary> {
        self.column_indexes.iter().filter_map(|index| self.columns.get(*index))
    }
}
