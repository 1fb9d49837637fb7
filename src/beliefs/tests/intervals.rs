//! Tests the adaptive conformal intervals: on worked examples, under a planted drift, and as `forecast`, `what-if` and
//! `eval` give them.

use super::end_to_end::tampered;
use super::worked_examples::{assert_close, input};
use super::*;
use crate::beliefs::evaluate::{self, RecordNowcast, evaluate};
use crate::beliefs::model::conformal::{ConformalScores, Prediction, covers, error_scale};

/// The scores of a flat market's errors of 1 to `count` cents.
fn cents(count: u32) -> ConformalScores {
    let flat = input(&[0.5, 0.5]);
    ConformalScores::of((1..=count).map(|cents| (&flat, -0.01 * f64::from(cents))))
}

/// A flat market's price of 0.5, predicted on `day` for the next.
fn prediction(day: u32, error: f64) -> Prediction {
    let issued_at = f64::from(day) * DAY;
    let outcome = Some(Point { t: issued_at + DAY, p: 0.5 + error });
    Prediction { issued_at, price: 0.5, scale: error_scale(&input(&[0.5, 0.5])), outcome }
}

fn radii(errors: &ConformalScores, predictions: &[Prediction], level: f64) -> Vec<f64> {
    errors.intervals(predictions, level).iter().map(|interval| interval.bounds[1] - 0.5).collect()
}

#[test]
fn a_first_interval_reaches_the_conformal_rank_and_widens_with_volatility() {
    let calm = prediction(0, 0.0);
    let wild = Prediction { price: 0.1, scale: error_scale(&input(&[0.5, 0.505])), ..calm };
    let bounds = |prediction, level| cents(9).intervals(&[prediction], level)[0].bounds;
    // ⌈10 × 0.8⌉ = 8
    assert_close(bounds(calm, 0.8), [0.42, 0.58]);
    assert_close(bounds(wild, 0.8), [0.0, 0.26]);
    assert_close(bounds(calm, 0.95), [0.0, 1.0]);
}

#[test]
fn the_level_takes_one_step_a_day_by_the_share_that_was_missed() {
    let predictions = [prediction(0, 0.4), prediction(1, 0.4), prediction(1, 0.0), prediction(2, 0.0)];
    // Day 0 takes the score of rank 40 × 0.8 = 32, and misses. The level becomes 0.8 + 0.05 × 0.8 = 0.84, so day 1
    // takes ⌈41 × 0.84⌉ = 35, and misses half. Then it is 0.84 + 0.05 × 0.3 = 0.855, and ⌈43 × 0.855⌉ = 37. The
    // scores now include a 0, so that is 36 cents.
    assert_close(radii(&cents(39), &predictions, 0.8), [0.32, 0.35, 0.35, 0.36]);
    let backwards: Vec<_> = predictions.into_iter().rev().collect();
    assert_close(radii(&cents(39), &backwards, 0.8), [0.36, 0.35, 0.35, 0.32]);
}

#[test]
fn a_run_of_misses_widens_an_interval_only_to_the_largest_error() {
    let predictions = [0, 1, 2, 3].map(|day| prediction(day, 0.1 * f64::from(day + 1)));
    assert_close(radii(&cents(9), &predictions, 0.9), [0.09, 0.1, 0.2, 0.3]);
}

#[test]
fn an_outcome_from_later_on_the_same_day_does_not_reach_an_interval() {
    let evening = Prediction { outcome: Some(Point { t: 1.9 * DAY, p: 0.9 }), ..prediction(0, 0.0) };
    let [before, after] = [1.8, 1.9].map(|day| Prediction { issued_at: day * DAY, ..prediction(1, 0.0) });
    assert_close(radii(&cents(39), &[evening, before, after], 0.8), [0.32, 0.32, 0.35]);
}

#[test]
fn coverage_holds_when_errors_double_or_halve_where_split_conformal_fails() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    // The calibration errors are uniform up to 20 cents, so a fixed interval of 19 cents covers 19/40, or all.
    for (max_error, fixed_coverage) in [(0.4, 0.475), (0.1, 1.0)] {
        let predictions: Vec<_> =
            (0..800).map(|index| prediction(index / 4, rng.random_range(-max_error..max_error))).collect();
        let coverage = |replayed: &[Prediction]| {
            let pairs = cents(20).intervals(replayed, 0.9).into_iter().zip(&predictions);
            pairs.filter(|(interval, prediction)| covers(interval.bounds, prediction.outcome.unwrap().p)).count() as f64
                / 800.0
        };
        let hidden: Vec<_> = predictions.iter().map(|prediction| Prediction { outcome: None, ..*prediction }).collect();
        assert!((coverage(&hidden) - fixed_coverage).abs() < 0.05, "{}", coverage(&hidden));
        assert!((coverage(&predictions) - 0.9).abs() < 0.02, "{}", coverage(&predictions));
    }
}

fn nowcast(record: &Record, known: &[Record]) -> Forecast {
    let (mut model, card) = load(&stored_model());
    let settings = ForecastSettings { horizon: Horizon::Nowcast, level: 0.9, known };
    forecast(&mut model, &card, &[record], settings, &CONTEXT).unwrap().remove(0)
}

#[test]
fn eval_measures_the_interval_that_forecast_gives_whichever_days_are_tested() {
    let records = markets(0.06);
    let (model, card) = load(&stored_model());
    let settings = evaluate::Settings { from: Some(START + 200.0 * DAY), ..EVALUATION };
    let evaluation = evaluate(model, &card, &records, &settings, &CONTEXT).unwrap();
    for RecordNowcast { record, nowcast: measured } in evaluation.nowcasts.iter().step_by(40) {
        assert_eq!(*measured, nowcast(record, &records));
        assert_eq!(measured.calibrated_until, record.last().t);
        assert_ne!(measured.interval, nowcast(record, &[]).interval);
    }
}

#[test]
fn what_if_gives_the_interval_that_the_next_days_record_would_get() {
    let records = markets(0.06);
    let next = Record { news: vec![article("a triumph", records[200].target_time())], ..records[200].clone() };
    let (mut model, card) = load(&stored_model());
    let mut first_day =
        |market| what_if(&mut model, &card, &market, &["a triumph".into()], 1, 0.9, &CONTEXT).unwrap().nowcast;
    assert_eq!(
        first_day(MarketState::from_record(&records[199], &records)).unwrap().interval,
        nowcast(&next, &records).interval
    );
    assert_eq!(first_day(MarketState::from_price("Will it open?", 0.5)), None);
}

#[test]
fn only_outcomes_between_training_and_the_last_price_reach_an_interval() {
    let records = markets(0.06);
    let record = &records[200];
    let after_changing = |is_changed: &dyn Fn(f64) -> bool| {
        let change =
            |other: &Record| if is_changed(other.target_time()) { tampered(other, 0.0) } else { other.clone() };
        nowcast(record, &records.iter().map(change).collect::<Vec<_>>()).interval
    };
    let original = nowcast(record, &records).interval;
    assert_eq!(after_changing(&|time| time < UNTIL || time > record.last().t), original);
    assert_ne!(after_changing(&|time| time == record.last().t), original);
}
