//! Property: any order and batching of the same records, with merges and kills in between, gives the same scores.

use std::process::Stdio;
use std::time::Instant;

use fastrand::Rng;

use crate::support::ChildGuard;
use crate::support::environment::TestEnvironment;
use crate::support::generated::{PAYMENT_COUNT, generate_tables, list_scores};

/// Merges a random part of the timeline log, and abandons the rest as a killed process would.
fn merge_partially(env: &TestEnvironment, rng: &mut Rng) {
    let storage = env.open_storage();
    let merge = storage.begin_log_merge().unwrap();
    storage.write(|tx| merge.merge_until(tx, || rng.bool())).unwrap();
}

fn assert_scores_are_independent_of_order(env: &TestEnvironment, seed: u64) {
    let (reference_env, mut rng, mut batches) = (TestEnvironment::new_sqlite(), Rng::with_seed(seed), Vec::new());
    for (header, mut rows) in generate_tables(&mut rng) {
        reference_env.import_text("table.csv", &format!("{header}\n{}\n", rows.join("\n")));
        rng.shuffle(&mut rows);
        while !rows.is_empty() {
            // The cube makes batches of a few rows as common as large ones.
            let batch = rows.split_off(rows.len().saturating_sub(rng.usize(1..8).pow(3)));
            batches.push(format!("{header}\n{}\n", batch.join("\n")));
        }
    }
    rng.shuffle(&mut batches);
    let mut import_duration = None;
    for batch in batches {
        let args = ["import", &env.write_file("batch.csv", batch)];
        let kill_during = |args: &[&str], rng: &mut Rng| {
            let _child =
                ChildGuard(env.build_command(args).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
            std::thread::sleep(import_duration.unwrap_or(std::time::Duration::ZERO).mul_f64(rng.f64()));
        };
        match rng.u8(..5) {
            _ if import_duration.is_none() => {}
            0 => kill_during(&args, &mut rng),
            1 => kill_during(&["triage"], &mut rng),
            2 => drop(env.run_ok(&["triage"])),
            _ => merge_partially(env, &mut rng),
        }
        let start_time = Instant::now();
        env.run_ok(&args);
        import_duration = Some(start_time.elapsed());
    }
    let (actual_scores, expected_scores) = (list_scores(env), list_scores(&reference_env));
    let differences =
        Vec::from_iter(actual_scores.iter().zip(&expected_scores).filter(|(actual, expected)| actual != expected));
    assert!(expected_scores.len() > PAYMENT_COUNT);
    assert_eq!((differences, actual_scores.len()), (Vec::new(), expected_scores.len()), "seed {seed}");
    env.run_ok(&["audit", "verify"]);
}

#[test]
fn scores_are_independent_of_order_on_sqlite() {
    (0..3).for_each(|seed| assert_scores_are_independent_of_order(&TestEnvironment::new_sqlite(), seed));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn scores_are_independent_of_order_on_postgres() {
    assert_scores_are_independent_of_order(&TestEnvironment::new_postgres(), 100);
}
