//! A card's identifier, and whether it is a masked number.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::is_in_word_list;

pub(super) const TOKEN_PREFIX: &str = "tok_";
/// Prefix of an id built from a processor's card fingerprint.
const FINGERPRINT_PREFIX: &str = "fp_";
const MASK_CHARACTERS: [char; 4] = ['*', '•', '…', '●'];
const BRANDS: &str = "visa mastercard mc amex discover maestro diners jcb unionpay";

/// An opaque id, a masked number or a token; never a full card number. Ids are compared by their text alone.
#[derive(Debug, Clone)]
pub struct CardId {
    text: CompactString,
    /// Determined at import and stored with the id.
    is_masked: bool,
}

impl CardId {
    /// If `is_masked` is `None`, it is inferred from the format of `text`.
    pub fn new(text: impl Into<CompactString>, is_masked: Option<bool>) -> Self {
        let text = text.into();
        Self { is_masked: is_masked.unwrap_or_else(|| has_masked_format(&text)), text }
    }

    /// Parses an id stored under schema version 3 or earlier, which had no flag and a broader test for masked numbers.
    pub fn from_schema_3(text: &str) -> Self {
        let has_only_digits_and_x = || text.chars().all(|c| c.is_ascii_digit() || "xX -.".contains(c));
        let is_masked = text.contains(MASK_CHARACTERS)
            || text
                .rsplit_once(' ')
                .is_some_and(|(brand, suffix)| suffix.len() == 4 && !brand.contains(char::is_numeric))
            || ["##", "...", "xxxx"].iter().any(|mask| text.to_ascii_lowercase().contains(mask))
            || (text.len() <= 4 || text.contains(['x', 'X'])) && has_only_digits_and_x();
        Self::new(text, Some(is_masked))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// A masked number is not unique, so it is never used to link two customers.
    pub fn is_masked(&self) -> bool {
        self.is_masked
    }

    pub fn is_token(&self) -> bool {
        self.text.starts_with(TOKEN_PREFIX)
    }

    pub fn last_four(&self) -> Option<&str> {
        let suffix = self.text.get(self.text.len().checked_sub(4)?..)?;
        let has_card_digit_suffix = self.is_masked || self.is_token() || self.text.starts_with(FINGERPRINT_PREFIX);
        (has_card_digit_suffix && suffix.bytes().all(|byte| byte.is_ascii_digit())).then_some(suffix)
    }

    /// Returns `••4210`, or the full id if the last four digits are unknown.
    pub fn format_display_name(&self) -> String {
        self.last_four().map_or_else(|| self.to_string(), |digits| format!("••{digits}"))
    }
}

/// True if `text` consists of an optional brand or phrase followed by a masked or truncated number.
fn has_masked_format(text: &str) -> bool {
    if text.contains(MASK_CHARACTERS) {
        return true;
    }
    let is_number_character = |c: char| c.is_ascii_digit() || "xX#.- ".contains(c);
    let (prefix, number) = text.split_at(text.trim_end_matches(is_number_character).len());
    let digit_count = number.bytes().filter(u8::is_ascii_digit).count();
    let has_mask = ["xx", "XX", "##", "..."].iter().any(|mask| number.contains(mask));
    let is_phrase = !prefix.contains(|c: char| c.is_numeric() || c == '_');
    match prefix {
        "" => has_mask || number.contains(['x', 'X']) || digit_count <= 4 && number.len() <= 4,
        _ if is_in_word_list(BRANDS, prefix) => has_mask || digit_count == 4,
        _ if has_mask => is_phrase && number.contains([' ', '-']),
        _ => is_phrase && number.rsplit_once(' ').is_some_and(|(_, suffix)| suffix.len() == 4) && digit_count == 4,
    }
}

impl From<&str> for CardId {
    fn from(text: &str) -> Self {
        Self::new(text, None)
    }
}

impl fmt::Display for CardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl PartialEq for CardId {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for CardId {}

impl Ord for CardId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl PartialOrd for CardId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for CardId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl Serialize for CardId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CardId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        CompactString::deserialize(deserializer).map(|text| Self::new(text, None))
    }
}

/// Serialises an optional card as the keys `card_id` and `card_masked` of the enclosing object.
pub(super) mod with_masked_flag {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct CardFields {
        #[serde(skip_serializing_if = "Option::is_none")]
        card_id: Option<CompactString>,
        #[serde(skip_serializing_if = "Option::is_none")]
        card_masked: Option<bool>,
    }

    pub fn serialize<S: Serializer>(card: &Option<CardId>, serializer: S) -> Result<S::Ok, S::Error> {
        let (card_id, card_masked) = card.as_ref().map(|card| (card.text.clone(), card.is_masked)).unzip();
        CardFields { card_id, card_masked }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<CardId>, D::Error> {
        let CardFields { card_id, card_masked } = CardFields::deserialize(deserializer)?;
        Ok(card_id.map(|text| {
            if card_masked.is_some() { CardId::new(text, card_masked) } else { CardId::from_schema_3(&text) }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detects_masked_numbers_by_full_format() {
        for text in [
            "434505******9116",
            "XXXX-XXXX-XXXX-9116",
            "•••• 9116",
            "9116",
            "x9116",
            "Visa 9116",
            "VISAXXXX9116",
            "Amex 9116",
            "ending in 9116",
            "Debit xxxx-9116",
            "...9116",
        ] {
            let card = CardId::from(text);
            assert!(card.is_masked(), "{text}");
            assert_eq!(card.format_display_name(), "••9116");
        }
        for text in
            ["CARD-1002", "tok_abxxxxcdefghijk_9116", "card_1Nxxxx9116", "fp_XXXXaB3_9116", "a7xxxx93", "kxxxx12"]
        {
            assert!(!CardId::from(text).is_masked(), "{text}");
        }
    }
}
