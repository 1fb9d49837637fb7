//! Measures how often the gate fails, on simulated runs whose true scores are known.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::analysis::Measure;

const TRIALS: usize = 2000;

/// A row whose cases have these values in A and in B. `size` cases in a row share a scenario.
fn row(figure: Figure, size: usize, cases: impl IntoIterator<Item = [bool; 2]>) -> Comparison {
    let mut values_b = ClusteredMean::default();
    let mut differences = ClusteredMean::default();
    for (index, [a, b]) in cases.into_iter().enumerate() {
        let scenario = (index / size).to_string();
        values_b.add(&scenario, b.into());
        differences.add(&scenario, f64::from(b) - f64::from(a));
    }
    let score_b = EpisodeMean::share(&values_b);
    Comparison {
        a: "a".into(),
        b: "b".into(),
        figure,
        condition: ConditionView::NEUTRAL,
        measure: Measure::Msr,
        score_a: score_b,
        score_b,
        accuracy_a: None,
        accuracy_b: None,
        difference: EpisodeMean::difference(&differences),
        reworded: 0,
        lost: 0,
        flipped: Vec::new(),
        lost_cases: Vec::new(),
        unscored_cases: Vec::new(),
        values_b,
        differences,
    }
}

fn change(margin: f64) -> Rule {
    Rule::Change { margin, detect: None }
}

/// The share of trials in which a gate over `rows` rows fails. `draw` gives one case's two values.
fn failure_rate(rows: usize, cases: usize, margin: f64, draw: impl Fn(&mut ChaCha8Rng) -> [bool; 2]) -> f64 {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut fails = || {
        let rows: Vec<_> = (0..rows).map(|_| row(Figure::Right, 1, (0..cases).map(|_| draw(&mut rng)))).collect();
        Gate::of(&Vec::from_iter(rows.iter().map(|row| (row, change(margin)))), Vec::new()).outcome == Outcome::Failed
    };
    (0..TRIALS).filter(|_| fails()).count() as f64 / TRIALS as f64
}

fn independent(scores: [f64; 2]) -> impl Fn(&mut ChaCha8Rng) -> [bool; 2] {
    move |rng| scores.map(|score| rng.random_bool(score))
}

#[test]
fn at_most_one_unchanged_model_in_twenty_fails() {
    for (rows, cases, score) in itertools::iproduct!([1, 10], [6, 12, 48, 200], [0.5, 0.8, 0.97]) {
        let rates = [0.0, 0.02].map(|margin| failure_rate(rows, cases, margin, independent([score; 2])));
        println!("{rows} rows of {cases} cases at {score}: {rates:?}");
        assert!(rates.iter().all(|rate| *rate <= 0.05), "{rows} rows of {cases} cases at {score}: {rates:?}");
    }
}

#[test]
fn a_drop_from_80_to_62_on_200_cases_is_caught_nine_times_in_ten() {
    let rate = failure_rate(1, 200, 0.02, independent([0.8, 0.62]));
    println!("caught: {rate}");
    assert!(rate >= 0.9, "{rate}");
}

#[test]
fn the_drop_that_identical_runs_could_have_seen_is_caught_four_times_in_five() {
    let check = |cases| {
        Gate::of(&[(&row(Figure::Right, 1, vec![[true; 2]; cases]), change(0.02))], Vec::new()).checks.remove(0)
    };
    let of_48 = check(48);
    let flipping = |share: f64| move |rng: &mut ChaCha8Rng| [true, !rng.random_bool(share)];
    let drop = of_48.detectable_drop.unwrap();
    assert!(failure_rate(1, 48, 0.02, flipping(drop)) >= 0.8 && failure_rate(1, 48, 0.02, flipping(drop / 2.0)) < 0.5);
    let (smaller, needed) = of_48.smaller_drop.zip(of_48.cases_needed).unwrap();
    assert!(smaller < drop && failure_rate(1, needed, 0.02, flipping(smaller)) >= 0.8);
    assert!(check(needed).detectable_drop.unwrap() <= smaller);
}

#[test]
fn each_rule_has_its_direction_and_too_little_evidence_is_inconclusive() {
    let cause = |figure, size, counts: [usize; 3], rule| {
        let cases = [[true, true], [true, false], [false, true]]
            .into_iter()
            .zip(counts)
            .flat_map(|(case, count)| vec![case; count]);
        Gate::of(&[(&row(figure, size, cases), rule)], Vec::new()).checks[0].cause
    };
    assert_eq!(cause(Figure::Right, 1, [47, 1, 0], change(0.02)), None);
    assert_eq!(cause(Figure::Right, 1, [36, 12, 0], change(0.02)), Some(Cause::BeyondLimit));
    assert_eq!(cause(Figure::Right, 1, [36, 12, 0], change(0.2)), None);
    // The same twelve cases are one scenario's, and so are a single piece of evidence.
    assert_eq!(cause(Figure::Right, 12, [84, 12, 0], change(0.02)), None);
    assert_eq!(cause(Figure::Wrong, 1, [36, 12, 0], change(0.02)), None);
    assert_eq!(cause(Figure::Wrong, 1, [36, 0, 12], change(0.02)), Some(Cause::BeyondLimit));
    assert_eq!(cause(Figure::Right, 1, [5, 0, 0], change(0.02)), Some(Cause::NoInterval));
    assert_eq!(
        cause(Figure::Right, 1, [48, 0, 0], Rule::Change { margin: 0.02, detect: Some(0.05) }),
        Some(Cause::TooFewCases)
    );
    assert_eq!(cause(Figure::Right, 1, [48, 0, 0], Rule::Change { margin: 0.02, detect: Some(0.25) }), None);
    let of_75 = |rule| cause(Figure::Right, 1, [36, 12, 0], rule);
    assert_eq!(
        [0.75, 0.8, 0.95].map(|limit| of_75(Rule::Floor { limit })),
        [None, Some(Cause::EstimateBeyondLimit), Some(Cause::BeyondLimit)]
    );
    assert_eq!([0.75, 0.5].map(|limit| of_75(Rule::Ceiling { limit })), [None, Some(Cause::BeyondLimit)]);
}

#[test]
fn a_larger_drop_never_passes_where_a_smaller_one_fails_and_a_collapse_never_passes() {
    for (cases, checks, margin) in itertools::iproduct!(6..=12, [1, 2, 3, 20], [0.0, 0.02, 0.15]) {
        let outcome = |flips: usize| {
            let row = row(Figure::Right, 1, (0..cases).map(|case| [true, case >= flips]));
            Gate::of(&vec![(&row, change(margin)); checks], Vec::new()).outcome
        };
        let outcomes: Vec<_> = (0..=cases).map(outcome).collect();
        let from_first_failure = outcomes.iter().skip_while(|outcome| **outcome != Outcome::Failed);
        assert!(
            from_first_failure.chain(outcomes.last()).all(|outcome| *outcome != Outcome::Passed),
            "{cases} cases, {checks} checks: {outcomes:?}"
        );
    }
}
