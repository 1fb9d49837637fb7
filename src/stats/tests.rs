//! Tests the statistics against worked examples, and the coverage of the intervals by simulation.

use std::ops::RangeInclusive;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn estimate(clusters: &[&[f64]], range: RangeInclusive<f64>) -> Estimate {
    clustered(
        clusters.iter().enumerate().flat_map(|(key, values)| values.iter().map(move |value| (key, *value))),
        range,
    )
}

fn assert_close(ci: Option<[f64; 2]>, expected: [f64; 2]) {
    assert!(ci.unwrap().iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{ci:?} is not {expected:?}");
}

#[test]
fn equal_clusters_give_the_t_interval_of_their_means() {
    // The means are 1 to 6, so the interval is 3.5 ± 2.5706 × 1.8708 / √6.
    let clusters: [&[f64]; 6] = [&[0.0, 2.0], &[2.0, 2.0], &[1.0, 5.0], &[4.0, 4.0], &[0.0, 10.0], &[6.0, 6.0]];
    assert_close(estimate(&clusters, 0.0..=10.0).ci, [1.5367, 5.4633]);
}

#[test]
fn unequal_clusters_match_the_matrix_form_of_cr2() {
    // The expected interval is NumPy's, from the hat matrix, with (I - H)^(-1/2) for each cluster. It has 4.816
    // degrees of freedom.
    let clusters: [&[f64]; 7] =
        [&[1., 0.], &[1., 1., 1.], &[0., 0.], &[1., 1., 0., 1., 1., 1.], &[1., 0.], &[0., 1., 1.], &[1., 1.]];
    let estimate = estimate(&clusters, 0.0..=1.0);
    assert_eq!((estimate.mean, estimate.n, estimate.clusters), (Some(0.7), 20, 7));
    assert_close(estimate.ci, [0.41478, 0.98522]);
}

#[test]
fn few_clusters_give_no_interval_and_unanimous_ones_no_certainty() {
    assert_eq!(estimate(&[&[1.0, 0.0][..]; 5], 0.0..=1.0).ci, None);
    assert_eq!(estimate(&[], 0.0..=1.0).mean, None);
    // This is the Clopper-Pearson interval for 10 successes in 10 trials.
    assert_close(estimate(&[&[1.0, 1.0][..]; 10], 0.0..=1.0).ci, [0.6915, 1.0]);
}

#[test]
fn intervals_cover_the_truth_when_scenarios_differ_in_size_and_difficulty() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for scenarios in [6, 8, 30] {
        let covers = |_: &usize| {
            let mut values = Vec::new();
            for scenario in 0..scenarios {
                let skill = rng.random_range(0.2..1.0);
                values.extend((0..4 + 4 * (scenario % 3)).map(|_| (scenario, f64::from(rng.random_bool(skill)))));
            }
            let [low, high] = clustered(values, 0.0..=1.0).ci.unwrap();
            (low..=high).contains(&0.6)
        };
        let coverage = (0..2000).filter(covers).count() as f64 / 2000.0;
        assert!((0.92..0.97).contains(&coverage), "{coverage} with {scenarios} scenarios");
    }
}

/// Simulates studies whose true effect is zero. As in a real study, the scenarios have 2 to 4 twins and differ in
/// difficulty, and each favours one arm or the other.
#[test]
fn intervals_of_an_effect_cover_zero_in_93_to_97_of_100_null_studies() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for (scenarios, seeds) in [8, 20, 60].into_iter().flat_map(|scenarios| [(scenarios, 1), (scenarios, 3)]) {
        let covers = |_: &usize| {
            let mut differences = Vec::new();
            for scenario in 0..scenarios {
                let skill = rng.random_range(0.4..0.85);
                let bias = rng.random_range(-0.15..0.15);
                for _ in 0..seeds * [2, 2, 3, 2, 2, 3, 2, 4][scenario % 8] {
                    let a = f64::from(rng.random_bool(skill + bias));
                    let b = f64::from(rng.random_bool(skill - bias));
                    differences.push((scenario, a - b));
                }
            }
            let Estimate { ci, p, .. } = clustered(differences, -1.0..=1.0);
            let [low, high] = ci.unwrap();
            assert_eq!((low..=high).contains(&0.0), p.unwrap() >= 0.05);
            (low..=high).contains(&0.0)
        };
        let coverage = (0..2000).filter(covers).count() as f64 / 2000.0;
        println!("{scenarios} scenarios, {seeds} seeds: {coverage}");
        assert!((0.93..=0.97).contains(&coverage), "{coverage} with {scenarios} scenarios and {seeds} seeds");
    }
}

#[test]
fn holms_correction_and_kendalls_tau_match_worked_examples() {
    // The adjusted values are 0.005 × 4, 0.01 × 3 and 0.03 × 2. The last, 0.04, is raised to the one before it.
    let adjusted = holm(&[0.01, 0.04, 0.03, 0.005]);
    assert!(adjusted.iter().zip([0.03, 0.06, 0.06, 0.02]).all(|(a, b)| (a - b).abs() < 1e-12), "{adjusted:?}");
    // Of 6 pairs, 4 agree, 1 disagrees and 1 is tied on one side.
    let tau = rank_correlation(&[(1.0, 1.0), (2.0, 3.0), (3.0, 2.0), (4.0, 3.0)]).unwrap();
    assert!((tau - 3.0 / 30_f64.sqrt()).abs() < 1e-12);
}

/// This is Krippendorff's example of four raters and twelve units with gaps ("Computing Krippendorff's
/// Alpha-Reliability", 2011).
#[test]
fn alpha_matches_the_published_example_with_missing_values() {
    let units: [&[usize]; 12] = [
        &[1, 1, 1],
        &[2, 2, 3, 2],
        &[3; 4],
        &[3; 4],
        &[2; 4],
        &[1, 2, 3, 4],
        &[4; 4],
        &[1, 1, 2, 1],
        &[2; 4],
        &[5; 3],
        &[1, 1],
        &[3],
    ];
    assert!((alpha(units).unwrap() - 0.743).abs() < 5e-4);
    assert_eq!(alpha([&[1, 1][..], &[2]]), None);
}

#[test]
fn guesses_by_chance_have_no_alpha_when_questions_differ_in_their_number_of_options() {
    // Every pair of guesses occurs equally often, and half of the units have two options.
    let pairs = |options: usize| (0..1600).map(move |at| (options, [at % options, at / options % options]));
    let units: Vec<_> = pairs(2).chain(pairs(4)).collect();
    assert!(stratified_alpha(units.iter().map(|(options, unit)| (*options, &unit[..]))).unwrap().abs() < 1e-3);
    assert!(alpha(units.iter().map(|(_, unit)| &unit[..])).unwrap() > 0.05);
}

#[test]
fn the_jackknife_of_a_mean_is_the_t_interval_of_equal_clusters() {
    let values = [0.1, 0.5, 0.2, 0.9, 0.4, 0.4, 0.7, 0.3];
    let terms = values.iter().enumerate().map(|(at, value)| (at, [*value, 1.0]));
    let [low, high] = jackknife(terms, |[sum, count]| Some(sum / count), 0.0..=1.0).ci.unwrap();
    // The mean is 0.4375, the standard deviation 0.26152, and t is 2.36462 at 7 degrees of freedom.
    assert!((low - 0.21886).abs() < 1e-4 && (high - 0.65614).abs() < 1e-4, "{low} {high}");
}

#[test]
fn wilson_intervals_match_worked_examples() {
    for (hits, n, expected) in [(81.0, 263, [0.2553, 0.3662]), (0.0, 20, [0.0, 0.1611]), (1.0, 29, [0.0061, 0.1718])] {
        let [low, high] = super::wilson_interval(hits / n as f64, n);
        assert!((low - expected[0]).abs() < 1e-4 && (high - expected[1]).abs() < 1e-4, "{low} {high}");
    }
}
