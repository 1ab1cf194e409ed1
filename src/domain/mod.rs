//! Domain types. This module performs no I/O.

pub mod attribute_values;
pub mod attributes;
pub mod audit_format;
pub mod call;
pub mod card;
pub mod card_id;
pub mod card_numbers;
pub mod case;
pub mod case_result;
pub mod country_names;
pub mod decision;
pub mod distribution;
pub mod entities;
pub mod entity_values;
pub mod erasure;
pub mod event;
pub mod evidence;
pub mod feature_values;
pub mod filter;
pub mod identifier_matcher;
pub mod ids;
pub mod investigation;
pub mod lists;
pub mod loss_rank;
pub mod merge;
pub mod money;
pub mod national_ids;
pub mod notice;
pub mod payment_query;
mod recommendation;
mod record_kind;
pub mod records;
pub mod roles;
pub mod round_numbers;
pub mod text;
pub mod time;
pub mod timeline;

/// Implements `Serialize` and `Deserialize` through the type's `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                compact_str::CompactString::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Declares an enum whose variants have the same name in serde, `Display` and `FromStr`.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident as $style:literal { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = $style)]
        #[strum(serialize_all = $style, ascii_case_insensitive)]
        pub enum $name { $($body)* }

        impl $name {
            pub const ALL: &'static [Self] = <Self as strum::VariantArray>::VARIANTS;

            pub fn name(self) -> &'static str {
                self.into()
            }
        }
    };
}
pub(crate) use named_enum;
