//! Recognises the attributes that hold the customer's own e-mail address, phone number, IP address or postal address.

use std::net::{IpAddr, SocketAddr};

use super::names::{has_listed_word, split_name};
pub use crate::domain::entity_values::ADDRESS_KIND;
use crate::domain::entity_values::{EMAIL_KIND, IP_KIND, PHONE_KIND};
use crate::domain::text::is_in_word_list;

/// The words that can qualify a contact detail of the record's own customer. Any other word, such as `merchant` or
/// `reviewer`, may name another party, whose details would link unrelated customers.
const CUSTOMER_QUALIFIERS: &str = "customer cust client user account holder cardholder member buyer purchaser shopper \
    applicant payer sender debtor source src origin orig originating from billing bill shipping ship delivery mailing \
    residential residence home work personal contact primary secondary alt alternate current previous new old last \
    registered login signup registration session device browser remote request network connection public receipt card \
    payment transaction txn order details info data metadata profile context";

pub fn is_customer_qualifier(word: &str) -> bool {
    is_in_word_list(CUSTOMER_QUALIFIERS, word)
}

fn is_email_address(value: &str) -> bool {
    value.rsplit_once('@').is_some_and(|(local_part, domain)| !local_part.is_empty() && domain.contains('.'))
}

fn is_phone_number(value: &str) -> bool {
    let number = value.split(['x', 'e']).next().unwrap_or(value);
    (7..=17).contains(&number.bytes().filter(u8::is_ascii_digit).count())
        && !number.contains(|c: char| c.is_alphabetic() || "*•".contains(c))
}

fn is_ip_address(value: &str) -> bool {
    value.parse::<IpAddr>().is_ok() || value.parse::<SocketAddr>().is_ok()
}

fn is_postal_address(value: &str) -> bool {
    value.contains(char::is_alphabetic) && value.contains(char::is_numeric) && value.contains([' ', ','])
}

/// An entity kind, the words that name it, the words that may accompany them, and the test of a value.
type KindPattern = (&'static str, &'static str, &'static str, fn(&str) -> bool);

const KIND_PATTERNS: [KindPattern; 4] = [
    (EMAIL_KIND, "email mail emailaddress", "e address addr id", is_email_address),
    (IP_KIND, "ip ipv4 ipv6 ipaddress ipaddr clientip", "address addr v4 v6", is_ip_address),
    (
        PHONE_KIND,
        "phone mobile msisdn tel telephone cell cellphone phonenumber mobilenumber",
        "number num no",
        is_phone_number,
    ),
    (ADDRESS_KIND, "address addr", "full postal street", is_postal_address),
];

/// Returns the entity kind that `name` indicates, if at least half of the non-blank `values` confirm it.
pub fn recognise_entity_kind(name: &str, values: &[&str]) -> Option<&'static str> {
    let words = split_name(name).map(|word| word.trim_end_matches(['1', '2', '3'])).filter(|word| !word.is_empty());
    let words: Vec<&str> = words.collect();
    let is_match = |(_, kind_words, other_words, is_valid): &KindPattern| {
        let is_allowed = |word: &&str| {
            is_in_word_list(kind_words, word) || is_in_word_list(other_words, word) || is_customer_qualifier(word)
        };
        words.iter().any(|word| is_in_word_list(kind_words, word))
            && words.iter().all(is_allowed)
            && values.iter().filter(|value| is_valid(value)).count() * 2 >= values.len().max(1)
    };
    let is_address_line = name.ends_with(['1', '2', '3']) && has_listed_word(name, "address address1 address2 addr1");
    let kind = KIND_PATTERNS.into_iter().find(is_match).map(|(kind, ..)| kind);
    kind.filter(|kind| *kind != ADDRESS_KIND || !is_address_line)
}

#[cfg(test)]
#[test]
fn recognises_only_the_customers_own_details() {
    for (name, value, expected) in [
        ("e_mail_address", "a@example.com", Some("email")),
        ("billing_email", "a@example.com", Some("email")),
        ("client_ip", "2001:db8::1", Some("ip")),
        ("ip_address", "198.51.100.7", Some("ip")),
        ("mobile_number", "+44 7700 900123", Some("phone")),
        ("phone_2", "(555) 010-0199 x12", Some("phone")),
        ("home_address", "1 High St, Leeds", Some("address")),
        ("merchant_email", "a@example.com", None),
        ("receiver_phone", "07700900123", None),
        ("reviewer_email", "a@example.com", None),
        ("email_domain", "example.com", None),
        ("mobile", "yes", None),
        ("phone", "******0123", None),
        ("wallet_address", "0x52908400098527886E", None),
        ("address_2", "Flat 1", None),
    ] {
        assert_eq!(recognise_entity_kind(name, &[value]), expected, "{name}");
    }
}
