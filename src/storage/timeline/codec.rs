//! Binary encoding of a timeline entry: a length-prefixed key and a length-prefixed body.
//!
//! Keys sort bytewise in time order, so blocks can be merged and time ranges skipped without decoding.

use anyhow::{Result, anyhow};
use compact_str::CompactString;

use crate::domain::ids::{CardId, CustomerId, DeviceId, PayeeKey, PaymentId};
use crate::domain::money::{Amount, Country, Currency, Money};
use crate::domain::records::PaymentStatus;
use crate::domain::time::Time;
use crate::domain::timeline::{Label, LabelSource, Labels, PaymentSummary, TimelineEntry};

pub const CORRUPT_BLOCK_MESSAGE: &str = "the database is corrupt: cannot decode a timeline block";

/// Set in the first byte of a body that has a second byte of flags. Schema 3 and earlier have none.
const HAS_EXTENDED_FLAGS: u8 = 0x80;

#[cold]
pub fn make_corruption_error() -> anyhow::Error {
    anyhow!(CORRUPT_BLOCK_MESSAGE)
}

pub fn encode_time_key(at: Time) -> [u8; 8] {
    (at.as_micros().cast_unsigned() ^ 1 << 63).to_be_bytes()
}

/// Decodes the time at the start of an entry's or a block's `key`.
pub fn decode_time_key(key: &[u8]) -> Time {
    let time = key.first_chunk().copied().unwrap_or_default();
    Time::from_micros((u64::from_be_bytes(time) ^ 1 << 63).cast_signed())
}

fn write_varint(buffer: &mut Vec<u8>, mut n: u64) {
    while n >= 0x80 {
        buffer.push(n as u8 | 0x80);
        n >>= 7;
    }
    buffer.push(n as u8);
}

fn write_bytes(buffer: &mut Vec<u8>, bytes: &[u8]) {
    write_varint(buffer, bytes.len() as u64);
    buffer.extend_from_slice(bytes);
}

fn write_key(buffer: &mut Vec<u8>, at: Time, is_label_only: bool, id: &str) {
    write_varint(buffer, 9 + id.len() as u64);
    buffer.extend(encode_time_key(at));
    buffer.push(is_label_only.into());
    buffer.extend_from_slice(id.as_bytes());
}

fn encode_optional_flag(flag: Option<bool>) -> u8 {
    flag.map_or(0, |is_set| 1 + u8::from(is_set))
}

/// Decodes the two lowest bits of `bits`.
fn decode_optional_flag(bits: u8) -> Option<bool> {
    (bits & 3).checked_sub(1).map(|code| code == 1)
}

/// Encodes a key with an empty body, which deletes the entry with that key.
pub fn encode_tombstone(buffer: &mut Vec<u8>, at: Time, is_label_only: bool, id: &str) {
    write_key(buffer, at, is_label_only, id);
    buffer.push(0);
}

pub fn encode_entry(buffer: &mut Vec<u8>, body: &mut Vec<u8>, entry: &TimelineEntry) {
    let presence_bits = encode_optional_flag(entry.card_present);
    let masking_bits = encode_optional_flag(entry.card_id.as_ref().map(CardId::is_masked));
    let text_fields = [
        entry.currency.as_ref().map(Currency::as_str),
        entry.country.as_ref().map(Country::as_str),
        entry.payee.as_ref().map(PayeeKey::as_str),
        entry.device_id.as_ref().map(DeviceId::as_str),
        entry.card_id.as_ref().map(CardId::as_str),
    ];
    body.clear();
    let status_code = entry.status.map_or(0, |status| 1 + status as u8);
    let extended_flags =
        status_code >> 2 | encode_optional_flag(entry.transfer_override) << 1 | u8::from(entry.is_derived) << 3;
    let flags = u8::from(entry.is_inbound) | (status_code & 3) << 1 | presence_bits << 3 | masking_bits << 5;
    match extended_flags {
        0 => body.push(flags),
        _ => body.extend([flags | HAS_EXTENDED_FLAGS, extended_flags]),
    }
    write_varint(body, entry.amount.units().cast_unsigned());
    write_bytes(body, entry.customer_id.as_str().as_bytes());
    text_fields.into_iter().for_each(|field| write_bytes(body, field.unwrap_or("").as_bytes()));
    for label in &entry.labels {
        body.push(u8::from(label.is_fraud) | (label.source as u8) << 1);
        write_varint(body, (label.known_at - entry.at).as_micros().cast_unsigned());
    }
    write_key(buffer, entry.at, entry.is_label_only, entry.id.as_str());
    write_bytes(buffer, body);
}

/// Encodes a log record: `edit`, then each of `entities` with its length, then an empty entity.
pub fn encode_log_record<'a>(buffer: &mut Vec<u8>, edit: &[u8], entities: impl Iterator<Item = &'a str>) {
    buffer.extend_from_slice(edit);
    entities.chain([""]).for_each(|entity| write_bytes(buffer, entity.as_bytes()));
}

/// Calls `visit` with each entity of the first log record. Returns the remaining records, or `None` if it is corrupt.
pub fn split_log_record(records: &[u8], mut visit: impl FnMut(&str)) -> Option<&[u8]> {
    let mut reader = ByteReader(&records[parse_first_entry(records)?.encoded.len()..]);
    loop {
        match reader.read_bytes()? {
            [] => return Some(reader.0),
            entity => visit(std::str::from_utf8(entity).ok()?),
        }
    }
}

struct ByteReader<'a>(&'a [u8]);

impl<'a> ByteReader<'a> {
    #[inline(always)]
    fn read_byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn read_varint(&mut self) -> Option<u64> {
        let mut n = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.read_byte()?;
            n |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(n);
            }
        }
        None
    }

    #[inline(always)]
    fn read_bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.read_varint()?).ok()?;
        self.0.split_off(..length)
    }
}

/// An entry that has not been decoded.
#[derive(Clone, Copy)]
pub struct RawEntry<'a> {
    pub key: &'a [u8],
    pub body: &'a [u8],
    pub encoded: &'a [u8],
}

/// Returns `None` if `bytes` is corrupt.
#[inline(always)]
pub fn parse_first_entry(bytes: &[u8]) -> Option<RawEntry<'_>> {
    let mut reader = ByteReader(bytes);
    let (key, body) = (reader.read_bytes().filter(|key| key.len() >= 9)?, reader.read_bytes()?);
    Some(RawEntry { key, body, encoded: &bytes[..bytes.len() - reader.0.len()] })
}

/// Stops at the first corrupt entry of `block`.
pub fn iter_entries(mut block: &[u8]) -> impl Iterator<Item = RawEntry<'_>> {
    std::iter::from_fn(move || parse_first_entry(block).inspect(|entry| block = &block[entry.encoded.len()..]))
}

pub fn split_entries(block: &[u8]) -> Option<Vec<RawEntry<'_>>> {
    let mut entries = Vec::with_capacity(block.len() / 40);
    entries.extend(iter_entries(block));
    (entries.iter().map(|entry| entry.encoded.len()).sum::<usize>() == block.len()).then_some(entries)
}

impl<'a> RawEntry<'a> {
    pub fn decode_time(&self) -> Time {
        decode_time_key(self.key)
    }

    #[inline(always)]
    pub fn decode_header(self) -> Option<EntryRef<'a>> {
        let mut body = ByteReader(self.body);
        let flags = body.read_byte()?;
        Some(EntryRef {
            at: self.decode_time(),
            key: self.key,
            flags,
            extended_flags: if flags & HAS_EXTENDED_FLAGS == 0 { 0 } else { body.read_byte()? },
            amount: Amount::from_units(body.read_varint()?.cast_signed()),
            customer_id: body.read_bytes()?,
            currency: Currency::from_bytes(body.read_bytes()?),
            remaining: body.0,
        })
    }
}

/// A zero-copy view of an encoded entry. Building strings is most of the cost of reading a large timeline.
#[derive(Clone, Copy)]
pub struct EntryRef<'a> {
    pub at: Time,
    /// The UTF-8 bytes of the customer id.
    pub customer_id: &'a [u8],
    key: &'a [u8],
    flags: u8,
    extended_flags: u8,
    amount: Amount,
    currency: Option<Currency>,
    remaining: &'a [u8],
}

/// Returns `None` for invalid UTF-8, and `Some(None)` if `bytes` is empty.
#[inline]
fn decode_optional_text<T: for<'t> From<&'t str>>(bytes: &[u8]) -> Option<Option<T>> {
    match bytes {
        [] => Some(None),
        bytes => std::str::from_utf8(bytes).ok().map(|string| Some(string.into())),
    }
}

impl<'a> EntryRef<'a> {
    pub fn is_label_only(&self) -> bool {
        self.key[8] == 1
    }

    pub fn has_direction(&self, is_inbound: bool) -> bool {
        !self.is_label_only() && self.flags & 1 == u8::from(is_inbound)
    }

    pub fn has_id(&self, id: &PaymentId) -> bool {
        self.key[9..] == *id.as_str().as_bytes()
    }

    pub fn money(&self) -> Money {
        Money::new(self.amount, self.currency)
    }

    /// Returns `[device_id, card_id]`, with an empty slice for an absent id.
    pub fn decode_device_and_card(&self) -> Option<[&'a [u8]; 2]> {
        let mut remaining = ByteReader(self.remaining);
        remaining.read_bytes().and(remaining.read_bytes())?;
        Some([remaining.read_bytes()?, remaining.read_bytes()?])
    }

    #[inline(always)]
    pub fn decode<T: FromEntryRef>(&self) -> Result<T> {
        T::from_entry_ref(self).ok_or_else(make_corruption_error)
    }

    #[inline(always)]
    fn decode_summary(&self, mut labels: ByteReader) -> Option<PaymentSummary> {
        let Self { at, flags, extended_flags, amount, currency, .. } = *self;
        let mut summary = PaymentSummary {
            at,
            id: PaymentId::new(std::str::from_utf8(&self.key[9..]).ok()?),
            is_label_only: self.is_label_only(),
            is_derived: extended_flags >> 3 & 1 != 0,
            is_inbound: flags & 1 != 0,
            status: usize::from(flags >> 1 & 3 | (extended_flags & 1) << 2)
                .checked_sub(1)
                .and_then(|index| PaymentStatus::ALL.get(index).copied()),
            amount,
            customer_id: decode_optional_text::<CustomerId>(self.customer_id)??,
            currency,
            labels: Labels::new(),
        };
        while let Some(flags) = labels.read_byte() {
            let source = *LabelSource::ALL.get(usize::from(flags >> 1))?;
            let known_at = Time::from_micros(at.as_micros().checked_add(labels.read_varint()?.cast_signed())?);
            summary.labels.push(Label { is_fraud: flags & 1 != 0, known_at, source });
        }
        Some(summary)
    }
}

/// Implemented by `TimelineEntry` and `PaymentSummary`.
pub trait FromEntryRef: AsRef<PaymentSummary> + Clone {
    /// Returns `None` if the entry is corrupt.
    fn from_entry_ref(entry_ref: &EntryRef) -> Option<Self>;
}

impl FromEntryRef for PaymentSummary {
    #[inline(always)]
    fn from_entry_ref(entry_ref: &EntryRef) -> Option<Self> {
        let mut remaining = ByteReader(entry_ref.remaining);
        // Skip the country, payee, device id and card id.
        (0..4).try_for_each(|_| remaining.read_bytes().map(drop))?;
        entry_ref.decode_summary(remaining)
    }
}

impl FromEntryRef for TimelineEntry {
    #[inline(always)]
    fn from_entry_ref(entry_ref: &EntryRef) -> Option<Self> {
        let mut remaining = ByteReader(entry_ref.remaining);
        let is_masked = decode_optional_flag(entry_ref.flags >> 5);
        Some(Self {
            card_present: decode_optional_flag(entry_ref.flags >> 3),
            transfer_override: decode_optional_flag(entry_ref.extended_flags >> 1),
            country: Country::from_bytes(remaining.read_bytes()?),
            payee: decode_optional_text(remaining.read_bytes()?)?,
            device_id: decode_optional_text(remaining.read_bytes()?)?,
            card_id: decode_optional_text::<CompactString>(remaining.read_bytes()?)?
                .map(|id| CardId::new(id, is_masked)),
            summary: entry_ref.decode_summary(remaining)?,
        })
    }
}

#[cfg(test)]
mod tests;
