//! SQL values, and their conversions to and from Rust types.

use compact_str::CompactString;

use crate::domain::attributes::{AttributeType, Attributes};
use crate::domain::case::{Recommendation, Status};
use crate::domain::decision::{ActionState, Verdict};
use crate::domain::ids::{ActionId, AlertId, CardId, CustomerId, DeviceId, PaymentId, PolicyHash, UserName};
use crate::domain::investigation::{Folding, InvestigationId};
use crate::domain::lists::ListKind;
use crate::domain::money::{Amount, Country, Currency};
use crate::domain::records::{Direction, PaymentStatus, RecordKind};
use crate::domain::time::Time;
use crate::domain::timeline::Entity;

#[derive(Debug, Clone, Copy)]
pub(in crate::storage) enum ValueRef<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(&'a str),
    Blob(&'a [u8]),
}

/// An owned copy of a `ValueRef`.
pub(in crate::storage) enum Value {
    Scalar(ValueRef<'static>),
    Text(String),
    Blob(Vec<u8>),
}

impl Value {
    pub fn from_value_ref(value: ValueRef) -> Self {
        match value {
            ValueRef::Null => Self::Scalar(ValueRef::Null),
            ValueRef::Int(n) => Self::Scalar(ValueRef::Int(n)),
            ValueRef::Real(n) => Self::Scalar(ValueRef::Real(n)),
            ValueRef::Text(text) => Self::Text(text.to_owned()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }

    pub fn get_size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Scalar(_) => 0,
                Self::Text(text) => text.len(),
                Self::Blob(bytes) => bytes.len(),
            }
    }

    pub fn as_value_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Scalar(value) => *value,
            Self::Text(text) => ValueRef::Text(text),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }
}

pub(in crate::storage) trait ToValue {
    fn to_value(&self) -> ValueRef<'_>;
}

pub(in crate::storage) trait FromValue<'a>: Sized {
    fn from_value(value: ValueRef<'a>) -> Option<Self>;
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::storage::sql::ToValue::to_value(&$value)),*] };
}
pub(in crate::storage) use params;

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> ValueRef<'_> {
        (**self).to_value()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, ToValue::to_value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: ValueRef<'a>) -> Option<Self> {
        match value {
            ValueRef::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

impl ToValue for Attributes {
    fn to_value(&self) -> ValueRef<'_> {
        self.as_json().map_or(ValueRef::Null, ValueRef::Text)
    }
}

impl FromValue<'_> for Attributes {
    fn from_value(value: ValueRef) -> Option<Self> {
        Option::<&str>::from_value(value).map(|json| json.map(Self::from_json).unwrap_or_default())
    }
}

macro_rules! impl_to_value {
    ($variant:ident, |$value:ident| $conversion:expr, $($type:ty),*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> ValueRef<'_> {
                let $value = self;
                ValueRef::$variant($conversion)
            }
        }
    )*};
}

macro_rules! impl_from_value {
    ($variant:ident, |$inner:ident| $conversion:expr, $($type:ty),*) => {$(
        impl<'a> FromValue<'a> for $type {
            fn from_value(value: ValueRef<'a>) -> Option<Self> {
                let ValueRef::$variant($inner) = value else { return None };
                $conversion
            }
        }
    )*};
}

impl_to_value!(Int, |n| *n, i64);
impl_to_value!(Int, |n| i64::from(*n), u8, u32, bool);
impl_to_value!(Int, |n| i64::try_from(*n).unwrap_or(i64::MAX), usize);
impl_to_value!(Int, |time| time.as_micros(), Time);
impl_to_value!(Int, |amount| amount.units(), Amount);
impl_to_value!(Int, |id| id.0, InvestigationId);
impl_to_value!(Int, |folding| *folding as i64, Folding);
impl_to_value!(Real, |n| *n, f64);
impl_to_value!(Blob, |bytes| bytes, [u8], Vec<u8>);
impl_to_value!(Text, |text| text, str, String, CompactString);
impl_to_value!(
    Text,
    |id| id.as_str(),
    AlertId,
    CustomerId,
    PaymentId,
    DeviceId,
    CardId,
    ActionId,
    PolicyHash,
    UserName
);
impl_to_value!(Text, |code| code.as_str(), Entity, Currency, Country);
impl_to_value!(
    Text,
    |variant| variant.name(),
    Direction,
    PaymentStatus,
    Recommendation,
    Status,
    ActionState,
    ListKind,
    Verdict
);

impl_from_value!(Int, |n| Some(n), i64);
impl_from_value!(Int, |n| n.try_into().ok(), u8, u32, u64);
impl_from_value!(Int, |n| Some(n != 0), bool);
impl_from_value!(Int, |n| Some(Time::from_micros(n)), Time);
impl_from_value!(Int, |n| Some(Amount::from_units(n)), Amount);
impl_from_value!(Int, |n| Some(InvestigationId(n)), InvestigationId);
impl_from_value!(
    Int,
    |n| [Folding::Single, Folding::Lead, Folding::Hidden].into_iter().find(|folding| *folding as i64 == n),
    Folding
);
impl_from_value!(Real, |n| Some(n), f64);
impl_from_value!(Blob, |bytes| Some(bytes), &'a [u8]);
impl_from_value!(Blob, |bytes| Some(bytes.to_vec()), Vec<u8>);
impl_from_value!(Text, |text| Some(text), &'a str);
impl_from_value!(Text, |text| Some(text.into()), String, CompactString, Entity);
impl_from_value!(
    Text,
    |text| Some(text.into()),
    AlertId,
    CustomerId,
    PaymentId,
    DeviceId,
    CardId,
    ActionId,
    PolicyHash,
    UserName
);
impl_from_value!(
    Text,
    |text| text.parse().ok(),
    Currency,
    Country,
    Direction,
    PaymentStatus,
    Recommendation,
    Status,
    ActionState,
    AttributeType,
    ListKind,
    RecordKind,
    Verdict
);
