//! Checks the method's arithmetic on small examples, whose working is in the comments: the scores, the posterior, the
//! losses, the metrics, the shrinkage and the baselines.

use candle_core::{Device, Tensor};

use super::*;
use crate::beliefs::baselines::PriceBaselines;
use crate::beliefs::input::ForecastInput;
use crate::beliefs::metrics::{ForecastMetrics, MovePair};
use crate::beliefs::model::heads::HeadOutputs;
use crate::beliefs::model::loss::{Label, posterior, summed_loss};
use crate::beliefs::model::shrinkage::{Shrinkage, ValidationMove};
use crate::beliefs::record::Attribution;

#[track_caller]
pub fn assert_close<const N: usize>(ours: impl IntoIterator<Item = f64>, expected: [f64; N]) {
    let ours: Vec<_> = ours.into_iter().collect();
    assert!(ours.len() == N && ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{ours:?}");
}

pub fn input(prices: &[f64]) -> ForecastInput {
    let history = (0..).zip(prices).map(|(day, p)| Point { t: f64::from(day) * DAY, p: *p }).collect();
    ForecastInput::of(&Record { history, ..Record::default() }, Horizon::Forecast)
}

fn rising(titles: &[&str]) -> Record {
    Record {
        history: vec![Point { t: START, p: 0.55 }],
        target: Some(Point { t: START + DAY, p: 0.57 }),
        news: titles.iter().map(|title| article(title, START + 1.0)).collect(),
        ..Record::default()
    }
}

#[test]
fn a_score_is_the_margin_of_the_realised_direction_and_small_moves_get_none() {
    let mut records = [rising(&["a triumph", "a scandal", "a meeting"])];
    // This article was known at the last price, so it keeps a fifth of its score.
    records[0].news.push(article("a triumph", START));
    attribute(&mut records, &ScriptedLlm, MoveThreshold { min_move: 0.02, min_z_score: None }, &CONTEXT).unwrap();
    // The margin is (e⁴ − 1) / (e⁴ + 1 + e) = 0.919, whose odds of 11.4 become 91.
    assert_close((0..4).filter_map(|index| records[0].score(index)), [0.99, 0.0, 0.0, 0.2]);
    attribute(&mut records, &ScriptedLlm, MoveThreshold { min_move: 0.03, min_z_score: None }, &CONTEXT).unwrap();
    assert!(records[0].attributions.is_empty());
}

#[test]
fn the_posterior_is_each_articles_odds_over_one_plus_their_sum() {
    let attributions = [Some(0.8), Some(0.5), Some(0.0), None].into_iter().zip(0..);
    let attributions = attributions.map(|(score, news_idx)| Attribution { news_idx, score }).collect();
    let record = Record { attributions, ..rising(&["a", "b", "c", "d"]) };
    // The odds are 801/201, 1 and 1/1001, which with "no news" make 5.986074.
    assert_close(
        posterior(&record, &ForecastInput::of(&record, Horizon::Nowcast)),
        [0.167054, 0.665724, 0.167054, 0.000167, 0.0],
    );
}

#[test]
fn the_losses_are_the_papers_whatever_else_is_in_the_batch() {
    let first = Label { posterior: vec![0.2, 0.8, 0.0], change: 1.0 };
    let second = Label { posterior: vec![0.5, 0.5], change: -2.0 };
    let both = |logits: &[f32], moves: &[f32], labels: &[&Label]| {
        let tensor = |values: &[f32]| Tensor::new(values, &Device::Cpu).unwrap();
        let (_, losses) = summed_loss(&HeadOutputs { logits: tensor(logits), moves: tensor(moves) }, labels).unwrap();
        [losses.prior, losses.world]
    };
    // At a temperature of a half, q is 1/4, 2/4 and 1/4. The losses are 0.2 ln 0.8 + 0.8 ln 1.6, and 0.8 × 0.5².
    let half_ln_2 = 2_f32.ln() / 2.0;
    assert_close(both(&[0.0, half_ln_2, 0.0], &[9.0, 0.5, 7.0], &[&first]), [0.331374, 0.2]);
    // The second adds 0.5 ln 1.5 + 0.5 ln 0.75, and 0.5 × 3².
    let logits = [1.0, 1.0 + half_ln_2, 0.0, half_ln_2, 0.0];
    assert_close(both(&logits, &[9.0, 1.0, 9.0, 0.5, 7.0], &[&second, &first]), [0.390266, 4.7]);
}

#[test]
fn the_four_metrics_match_a_worked_example() {
    let pairs = [(0.02, 0.04), (-0.01, 0.02), (0.0, -0.03), (0.01, 0.0), (-0.02, -0.01)];
    let moves = pairs.map(|(predicted, realised)| MovePair { cluster: 0, predicted, realised });
    let ForecastMetrics { mae, mase, correlation, direction, .. } = ForecastMetrics::of(&moves[..4]);
    // In cents the errors are 2, 3, 3 and 1, and the moves 4, 2, 3 and 0.
    assert_close([mae, mase, direction].map(|metric| metric.estimate.unwrap()), [0.0225, 1.0, 1.0 / 3.0]);
    // The correlation is 4.5 / √(5 × 26.75)
    assert_close(correlation.estimate, [0.389104]);
    let ForecastMetrics { mase, direction, .. } = ForecastMetrics::of(&moves[3..]);
    assert_close([mase, direction].map(|metric| metric.estimate.unwrap()), [2.0, 1.0]);

    let still = ForecastMetrics::of(&moves.map(|pair| MovePair { predicted: 0.0, ..pair }));
    assert_eq!((still.mase.estimate, still.correlation.estimate, still.mase.ci), (Some(1.0), None, None));
}

#[test]
fn intervals_for_mase_hold_their_level_when_a_clusters_records_are_correlated() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    // Each cluster's errors are one share of its moves, from 0 to 1, so the true MASE is a half.
    let holds = |_: &usize| {
        let cluster = |cluster| {
            let realised = rng.random_range(0.01..0.05);
            let share = rng.random::<f64>();
            [MovePair { cluster, predicted: realised * share, realised }; 5]
        };
        let [low, high] = ForecastMetrics::of(&(0..12).flat_map(cluster).collect::<Vec<_>>()).mase.ci.unwrap();
        (low..=high).contains(&0.5)
    };
    let covered = (0..1000).filter(holds).count();
    assert!((925..=970).contains(&covered), "{covered}");
}

#[test]
fn shrinkage_keeps_and_rescales_only_the_moves_that_lower_the_error() {
    let day = |day: i64| {
        let side = if day % 2 == 0 { 1.0 } else { -1.0 };
        let records = [(0.04 * side, 0.02 * side), (0.01, 0.0), (0.0, 0.01)].into_iter().take(2 + day as usize % 2);
        records.map(move |(predicted, realised)| ValidationMove { day, predicted, realised })
    };
    let shrinkage = Shrinkage::fit(&(0..400).flat_map(day).collect::<Vec<_>>());
    assert_close([-0.04, 0.01, 0.08].map(|change| shrinkage.apply(change)), [-0.02, 0.0, 0.02]);
    // Five days are too few to show a gain.
    assert_eq!(Shrinkage::fit(&(0..5).flat_map(day).collect::<Vec<_>>()).apply(0.08), 0.0);
}

#[test]
fn the_price_baselines_predict_as_defined_and_recover_a_planted_autoregression() {
    let baselines = PriceBaselines { smoothing: 0.5, autoregression: [0.5, -0.25] };
    // The smoothed levels are 0.40, 0.42 and 0.46.
    assert_close(baselines.predict(&input(&[0.40, 0.44, 0.50])).map(|(_, change)| change), [0.0, 0.05, -0.04, 0.02]);
    let inputs = [[0.40, 0.44, 0.50], [0.5, 0.4, 0.45], [0.3, 0.35, 0.2]].map(|prices| input(&prices));
    let examples = |baseline: usize| inputs.each_ref().map(|input| (input, baselines.predict(input)[baseline].1));
    assert_close(PriceBaselines::fit(&examples(3)).autoregression, baselines.autoregression);
    assert_close([PriceBaselines::fit(&examples(2)).smoothing], [0.5]);
}
