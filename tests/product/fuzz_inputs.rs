//! The fuzzer's seeds, and the inputs on which it has found a fault, satisfy the parsers' properties.

#[path = "../../fuzz/checks.rs"]
mod checks;

#[test]
fn stored_inputs_satisfy_the_properties() {
    for (parser_name, check) in checks::CHECKS {
        for entry in std::fs::read_dir(format!("{}/fuzz/inputs/{parser_name}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            check(&std::fs::read(entry.unwrap().path()).unwrap());
        }
    }
}
