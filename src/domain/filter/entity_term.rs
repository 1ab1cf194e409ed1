//! The filter term `entity:"KIND VALUE"`.

use super::parser::format_term;
use crate::domain::entity_values::normalise_entity_value;
use crate::domain::ids::{CardId, PayeeKey};
use crate::domain::timeline::Entity;

/// Returns the entities that `text` can name.
pub(super) fn parse_entity(text: &str) -> Result<Vec<Entity>, String> {
    let (kind, value) = text.split_once(' ').ok_or("entity takes a kind and a value, as in entity:\"device D-7\"")?;
    Ok(match kind.to_lowercase().as_str() {
        "customer" => vec![Entity::from_customer(&value.into())],
        "payee" => Vec::from([PayeeKey::new(value), PayeeKey::from_name(value)].map(|key| Entity::from_payee(&key))),
        "device" => vec![Entity::from_device(&value.into())],
        "card" => {
            let (card, holder) = value.split_once(" of ").map_or((value, None), |(card, holder)| (card, Some(holder)));
            vec![Entity::from_card(&CardId::new(card, Some(holder.is_some())), &holder.unwrap_or_default().into())]
        }
        kind => (normalise_entity_value(kind, value).into_iter().chain([value.to_owned()]))
            .map(|key| Entity::from_attribute(kind, &key))
            .collect(),
    })
}

pub fn format_entity_term(entity: &Entity) -> String {
    let text = match entity.as_str().split_at_checked(1) {
        Some(("k" | "m", card)) => format!("card {}", card.replace('\u{1f}', " of ")),
        Some(("e", kind_and_value)) => kind_and_value.replacen('\u{1f}', " ", 1),
        _ => entity.format_description(),
    };
    format_term("entity", &text)
}

#[cfg(test)]
#[test]
fn a_formatted_term_names_its_entity() {
    for key in
        ["cC-1", "pM 7", "pname:a shop", "dD1", "ktok_abc", "m411111******1111\u{1f}C-1", "ephone\u{1f}412345678"]
    {
        let term = format_entity_term(&key.into()).replace('"', "");
        assert!(parse_entity(&term["entity:".len()..]).unwrap().contains(&key.into()), "{term}");
    }
}
