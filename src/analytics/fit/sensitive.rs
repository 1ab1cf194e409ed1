//! Recognises attributes that describe a protected characteristic of a person.

use crate::domain::attributes::entity_kinds::is_customer_qualifier;
use crate::domain::attributes::names::{has_listed_word, split_name};
use crate::domain::text::is_in_word_list;

/// Each characteristic with the words that name it, in several languages.
const CHARACTERISTICS: [(&str, &str); 8] = [
    (
        "sex",
        "sex gender gndr pronoun pronouns male female salutation honorific geschlecht anrede sexo sexe sesso genero género geslacht kön kjønn kjonn køn sukupuoli płeć пол 性别 性別 성별",
    ),
    (
        "birth",
        "dob yob birth birthday birthdate birthyear birthplace dateofbirth born geburtsdatum geburtstag geburtsjahr \
         nacimiento naissance nascimento nascita geboortedatum elderly senior retired pensioner generation",
    ),
    (
        "ethnicity",
        "hispanic latino ethnicity ethnic race racial caste tribe indigenous ethnie etnia raza raça raca language",
    ),
    ("religion", "religion religious faith creed religión religião religiao religione konfession"),
    (
        "nationality",
        "natl passport nationality citizenship citizen immigration immigrant migrant refugee foreigner nationalität nationalitaet \
         staatsangehörigkeit staatsangehoerigkeit nationalité nationalite nacionalidad nacionalidade nazionalità",
    ),
    (
        "family or sexual orientation",
        "marital civil married pregnant pregnancy sexual sexuality familienstand dependents dependants",
    ),
    ("health", "disability disabled handicap health medical diagnosis"),
    ("politics or union membership", "politics political union"),
];
/// These are recognised inside a longer word too, as in `custgender`.
const STEMS: [(&str, &str); 6] = [
    ("sex", "gender"),
    ("birth", "birth рожден 出生 生年"),
    ("ethnicity", "ethnic 民族"),
    ("religion", "religio 宗教"),
    ("nationality", "nationalit citizen visa_status visa_type residency_status граждан 国籍"),
    ("age", "kundenalter customerage custage userage clientage holderage ageband agegroup agerange agebracket age_bin"),
];
/// Each characteristic with two sets of values. A category that has a value of each is taken for it.
const LEVELS: [(&str, [&str; 2]); 3] = [
    (
        "sex",
        [
            "m male man mr herr hombre he/him 男 м мужской",
            "f w female woman mrs ms miss frau mujer she/her 女 ж женский",
        ],
    ),
    ("religion", ["christian catholic protestant", "muslim islam jewish hindu buddhist"]),
    ("ethnicity", ["white caucasian", "hispanic latino asian"]),
];
/// A name with one of these words describes a thing or a check, whatever its values.
const THING_WORDS: &str = "device browser match result check code avs cvv cvc 3ds";
const AGE_WORDS: &str = "age alter edad âge idade età eta leeftijd ålder alder ikä wiek возраст 年龄 年齡 年齢 나이";
/// With any other word, such as `account` or `device`, an age is not a person's.
const AGE_QUALIFIERS: &str = "group band range bracket bucket category class years year yrs in at of over under is \
    current person owner recipient receiver payee beneficiary dest";
const NON_PERSON_WORDS: &str = "account card device session browser order payment profile";
/// The median age in years from which a date is taken for a date of birth.
const MIN_BIRTH_DATE_AGE: f32 = 20.0;

fn is_age_of_person(name: &str) -> bool {
    let is_person_word = |word: &str| {
        is_in_word_list(AGE_WORDS, word)
            || is_in_word_list(AGE_QUALIFIERS, word)
            || word.bytes().all(|byte| byte.is_ascii_digit())
            || is_customer_qualifier(word)
    };
    let names_person = has_listed_word(name, "holder cardholder owner customer user client");
    let is_of_thing = has_listed_word(name, NON_PERSON_WORDS) && !(names_person && name.ends_with("er_age"));
    has_listed_word(name, AGE_WORDS) && split_name(name).all(is_person_word) && !is_of_thing
}

/// Returns the characteristic that the attribute `name` describes.
pub(super) fn find_characteristic_by_name(name: &str) -> Option<&'static str> {
    let by_word = CHARACTERISTICS.into_iter().find(|(characteristic, words)| {
        has_listed_word(name, words) && !(*characteristic == "health" && has_listed_word(name, THING_WORDS))
    });
    let by_stem = STEMS.into_iter().find(|(_, stems)| stems.split(' ').any(|stem| name.contains(stem)));
    by_word.or(by_stem).map(|(characteristic, _)| characteristic).or(is_age_of_person(name).then_some("age"))
}

/// True for a level such as `18-24` or `65+`.
fn is_age_band(level: &str) -> bool {
    let bounds = level.split(['-', '–', '+', '<', '>']).map(str::trim).filter(|bound| !bound.is_empty());
    level.parse::<f64>().is_err()
        && bounds.map(str::parse::<u8>).all(|age| age.is_ok_and(|age| (15..=100).contains(&age)))
}

/// Returns the characteristic that the `levels` of the attribute `name` describe.
pub(super) fn find_characteristic_by_levels(name: &str, levels: &[String]) -> Option<&'static str> {
    let count_levels =
        |words| levels.iter().filter(|level| is_in_word_list(words, level.trim_end_matches('.'))).count();
    let has_levels = |(_, sets): &(_, [&'static str; 2])| {
        let counts = sets.map(count_levels);
        !counts.contains(&0) && (counts[0] + counts[1]) * 2 >= levels.len()
    };
    let band_count = levels.iter().filter(|level| is_age_band(level)).count();
    let age = (band_count >= 3 && band_count + 2 >= levels.len()).then_some("age");
    LEVELS
        .into_iter()
        .find(has_levels)
        .map(|(characteristic, _)| characteristic)
        .or(age)
        .filter(|_| !has_listed_word(name, THING_WORDS))
}

/// `ages` are the days from each value of a timestamp to its payment.
pub(super) fn has_birth_date_ages(name: &str, ages: &[f32]) -> bool {
    let count_ages = |min_years: f32| ages.iter().filter(|age| **age >= min_years * 365.0).count();
    count_ages(MIN_BIRTH_DATE_AGE) * 2 > count_ages(0.0) && !has_listed_word(name, "opened open since created joined")
}

#[cfg(test)]
#[test]
fn recognises_protected_characteristics_by_name() {
    for name in "gender attributes.age customer_age age_group date_of_birth dob nationality religion is_female \
        account_holder_age age_at_transaction geburtsdatum marital_status gndr customerage visa_status 性别 возраст"
        .split(' ')
    {
        assert!(find_characteristic_by_name(name).is_some(), "{name}");
    }
    for name in [
        "account_age",
        "customer_account_age",
        "device_age_days",
        "card_age",
        "email_age",
        "page",
        "bin_age",
        "device_health",
    ] {
        assert_eq!(find_characteristic_by_name(name), None, "{name}");
    }
    let find_by_levels =
        |name, levels: &str| find_characteristic_by_levels(name, &Vec::from_iter(levels.split(' ').map(String::from)));
    let expected = [Some("age"), Some("sex"), None, None];
    let inputs =
        [("segment", "18-24 25-64 65+"), ("x", "男 女"), ("address_match", "m f"), ("size", "1-5 6-20 21-50 50+")];
    assert_eq!(inputs.map(|(name, levels)| find_by_levels(name, levels)), expected);
}
