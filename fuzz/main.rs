//! The libFuzzer target. The environment variable `PARSER` names one of `checks::CHECKS`.

#![no_main]

mod checks;

use std::sync::LazyLock;

static CHECK: LazyLock<checks::Check> = LazyLock::new(|| {
    let parser_name = std::env::var("PARSER").unwrap_or_default();
    checks::CHECKS.iter().find(|(name, _)| *name == parser_name).expect("PARSER must name a file in fuzz/inputs").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
