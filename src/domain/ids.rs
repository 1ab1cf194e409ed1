//! Identifier newtypes over strings.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

pub use super::card_id::CardId;

macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident),* $(,)?) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(CompactString);

        impl $name {
            pub fn new(id: impl Into<CompactString>) -> Self {
                Self(id.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self::new(id)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

ids! {
    AlertId,
    CustomerId,
    PaymentId,
    DeviceId,
    /// The payee id or, if there is none, the payee name with the prefix `name:`.
    PayeeKey,
    /// Also the idempotency key under which the action is delivered.
    ActionId,
    /// SHA-256 of a policy's text, in hex.
    PolicyHash,
    /// An operating system user name.
    UserName,
}

impl PayeeKey {
    const NAME_PREFIX: &str = "name:";
    const MAX_NAME_BYTES: usize = 400;

    pub fn from_id_or_name(payee_id: Option<&str>, name: Option<&str>) -> Option<Self> {
        payee_id.map(Self::new).or_else(|| name.map(Self::from_name))
    }

    pub fn from_name(name: &str) -> Self {
        let name = &name[..name.floor_char_boundary(Self::MAX_NAME_BYTES)];
        Self::new(format!("{}{}", Self::NAME_PREFIX, name.to_lowercase()))
    }

    /// Returns `(payee_id, name)`, of which exactly one is set.
    pub fn to_parts(&self) -> (Option<&str>, Option<&str>) {
        (self.as_payee_id(), self.0.strip_prefix(Self::NAME_PREFIX))
    }

    /// Returns the payee id, or `None` for a key built from a name, which is untrusted free text.
    pub fn as_payee_id(&self) -> Option<&str> {
        (!self.0.starts_with(Self::NAME_PREFIX)).then_some(self.as_str())
    }
}

impl PolicyHash {
    pub fn as_short_str(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}
