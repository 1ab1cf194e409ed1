use std::sync::LazyLock;

use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::domain::case::Recommendation;
use crate::domain::evidence::*;
use crate::domain::money::{Amount, Money};
use crate::domain::records::Alert;
use crate::domain::time::{Time, TimeDelta};
use crate::tests::build_proptest_config;

fn parse_rules(overrides: &str) -> Rules {
    Policy::parse(&format!("extends = \"default\"\n{overrides}")).unwrap().rules
}

#[test]
fn policy_round_trips_through_toml() {
    let rules = parse_rules("[four_eyes]\nabove = \"5000 AUD\"");
    assert_eq!(Policy::parse(&rules.to_toml().unwrap()).unwrap().rules, rules);
}

#[test]
fn four_eyes_limit_applies_across_currencies() {
    let strict_rules = parse_rules("[four_eyes]\nabove = \"1000 AUD\"");
    let needs_second_approval = |amount: &str, currency: &str| {
        strict_rules
            .get_second_approval_rule(Some(Money::new(amount.parse().unwrap(), currency.parse().ok())))
            .is_required([])
    };
    assert!(
        !needs_second_approval("1000", "AUD")
            && needs_second_approval("1000.01", "AUD")
            && needs_second_approval("700", "USD")
            && needs_second_approval("1", "XAU")
            && needs_second_approval("1", "")
    );
    assert!(
        strict_rules.is_weakened_by(&parse_rules("[four_eyes]\nabove = \"1000 AUD\"\n[rates]\nUSD = 0.1"))
            && strict_rules.is_weakened_by(&parse_rules(""))
    );
    assert!(!strict_rules.is_weakened_by(&parse_rules("[four_eyes]\nabove = \"500 AUD\"")));
}

#[test]
fn builtin_policy_has_rate_for_every_active_currency() {
    let rates = parse_rules("").rates;
    let is_in_use = |currency: &iso_currency::Currency| {
        !currency.is_fund() && !currency.is_special() && currency.is_superseded().is_none()
    };
    let codes =
        (0..1000).filter_map(iso_currency::Currency::from_numeric).filter(is_in_use).map(|currency| currency.code());
    let missing_codes: Vec<&str> = codes.filter(|code| !rates.0.contains_key(&code.parse().unwrap())).collect();
    assert_eq!(missing_codes, [""; 0]);
}

#[test]
fn builtin_policy_is_valid_and_differs_from_former_defaults() {
    let policy = Policy::parse_and_validate(DEFAULT_POLICY, &FactCatalog::default()).unwrap();
    assert!(!FORMER_DEFAULT_POLICY_HASHES.contains(&policy.hash.as_str()));
}

const AS_OF: Time = Time::from_micros(TimeDelta::days(1000).as_micros());

/// The default policy, one that forces FLAG, and two that are maximally permissive.
static POLICIES: LazyLock<[Rules; 4]> = LazyLock::new(|| {
    [
        "",
        "base_points = -7.3\n[[signal]]\nid = \"r\"\ntext = \"r\"\nwhen = [\"amount > 900 AUD\"]\nrecommend = \"FLAG\"",
        "[thresholds]\nreview = 99\nflag = 100",
        "base_points = -500\nallow_needs = []",
    ]
    .map(parse_rules)
});

fn generate_past_time(probability: f64) -> impl Strategy<Value = Option<Time>> {
    option::weighted(probability, (0..1500_i64).prop_map(|hours| AS_OF - TimeDelta::hours(hours)))
}

prop_compose! {
    fn generate_case()(
        amount_exponent in option::weighted(0.9, 0.0..4.0),
        currency in prop::sample::select(&["AUD", "USD", "XAU", ""][..]),
        has_card in any::<bool>(),
        card_present in any::<Option<bool>>(),
    ) -> CaseFile {
        let mut case = CaseFile::from_alert(&Alert::from_ids("A".into(), "C".into()), None, AS_OF);
        case.amount = amount_exponent.map(|exponent| Amount::from_f64_rounded(10_f64.powf(exponent)));
        case.details.currency = currency.parse().ok();
        case.details.card_id = has_card.then(|| "K".into());
        case.details.card_present = card_present;
        case
    }
}

prop_compose! {
    fn generate_history()(
        payment_count in prop::sample::select(&[0, 10, 20, 30][..]),
        std_dev in 0.0..80.0,
        last_day_count in 0..3_u32,
        latest_at in generate_past_time(0.25),
    ) -> CustomerHistory {
        let (mean, std_dev) = (Amount::from_f64_rounded(100.0), Amount::from_f64_rounded(std_dev));
        CustomerHistory {
            payment_count,
            established_count: payment_count,
            baseline: (payment_count > 0).then_some(AmountBaseline { mean, std_dev, payment_count }),
            last_day_count,
            fraud_stats: FraudStats { fraud_count: latest_at.is_some().into(), latest_at },
            ..CustomerHistory::default()
        }
    }
}

prop_compose! {
    fn generate_evidence()(
        case in generate_case(),
        history in generate_history(),
        first_seen in generate_past_time(0.5),
        other_customer_count in 0..3_u32,
        streak_started_at in generate_past_time(0.25),
        streak_length in 1..5_u32,
    ) -> Evidence {
        let device = Some(InstrumentUsage { first_seen, other_customer_count, ..InstrumentUsage::default() });
        let fraud_streak_length = streak_started_at.map_or(0, |_| streak_length);
        Evidence {
            case,
            lists: Vec::new(),
            data_sources: AvailableDataSources(u32::MAX),
            profile: None,
            fingerprint: Fingerprint { device, card: None, has_devices: true },
            history,
            payee: Some(PayeeHistory {
                payment_count: 20,
                fraud_streak_length,
                streak_started_at,
                ..Default::default()
            }),
            post_alert_activity: PostAlertActivity::default(),
            amount_percentile: None,
            adverse_records: AdverseRecords::default(),
            attributes: Default::default(),
            entities: Default::default(),
 features: Default::default(),
        }
    }
}

// `prop_assume!` fails a test that rejects too many inputs, so none of these can pass vacuously.
proptest! {
    #![proptest_config(build_proptest_config(500))]

    #[test]
    fn signal_points_sum_to_score_and_missing_data_blocks_allow(evidence in generate_evidence()) {
        for rules in &POLICIES[..3] {
            let assessment = rules.assess(&evidence);
            let point_sum: i32 = assessment.signals.iter().map(|signal| signal.points).sum();
            prop_assert_eq!(point_sum, i32::from(assessment.score));
            for action in &assessment.actions {
                prop_assert_eq!(action.resolve_for_case(&evidence.case), Some(*action));
            }
            let is_missing_data = evidence.case.amount.is_none() || evidence.history.payment_count == 0;
            prop_assert!(!is_missing_data || assessment.recommendation != Recommendation::Allow);
            let is_flagged = assessment.recommendation == Recommendation::Flag;
            prop_assert_eq!(is_flagged, assessment.score >= rules.thresholds.flag);
        }
    }

    #[test]
    fn any_adverse_record_turns_allow_into_review(
        mut evidence in generate_evidence(),
        policy_index in 0..4_usize,
        record_index in 0..8,
    ) {
        let rules = &POLICIES[policy_index];
        prop_assume!(rules.assess(&evidence).recommendation == Recommendation::Allow);
        evidence.adverse_records = AdverseRecords {
            is_known_fraud: record_index == 0,
            issuer_report: (record_index == 1).then(|| "stolen card".to_owned()),
            is_account_restricted: record_index == 2,
            is_counterparty_restricted: record_index == 3,
            is_card_blocked: record_index == 4,
            is_payee_blocked: record_index == 5,
            is_on_block_list: record_index == 6,
            is_disputed: record_index == 7,
        };
        prop_assert_eq!(rules.assess(&evidence).recommendation, Recommendation::Review);
    }
}

proptest! {
    #![proptest_config(build_proptest_config(30))]

    #[test]
    fn smallest_amount_change_yields_stated_recommendation(mut evidence in generate_evidence()) {
        let rules = &POLICIES[0];
        let change = rules.explain(&evidence, &rules.assess(&evidence), &|_| None).smallest_change.unwrap_or_default();
        prop_assume!(change.contains(" if amount were "));
        let (expected_recommendation, rest) = change.split_once(" if amount were ").unwrap();
        evidence.case.amount = rest.split(' ').next().unwrap().replace(',', "").parse().ok();
        prop_assert_eq!(rules.assess(&evidence).recommendation.name(), expected_recommendation);
    }
}
