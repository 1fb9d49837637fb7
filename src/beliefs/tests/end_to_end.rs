//! Runs the method from attribution to evaluation. A planted effect must be found, an absent one must not, and nothing
//! from after a cut-off may leak into a prediction.

use futures::executor::block_on;

use super::worked_examples::assert_close;
use super::*;
use crate::beliefs::baselines::prompted;
use crate::beliefs::evaluate::{Evaluation, RecordNowcast, Subset, evaluate};
use crate::beliefs::input::ForecastInput;
use crate::beliefs::record::Attribution;

fn evaluated<'a>(records: &'a [Record], folder: &Path) -> Evaluation<'a> {
    trained(records, &settings(20), folder).unwrap();
    let (model, card) = load(folder);
    evaluate(model, &card, records, &EVALUATION, &CONTEXT).unwrap()
}

fn mase(evaluation: &Evaluation, horizon: Horizon) -> f64 {
    let result = evaluation.results_for(horizon, Subset::All).find(|result| result.method == "swm").unwrap();
    result.metrics.mase.estimate.unwrap()
}

#[test]
fn a_planted_effect_is_nowcast_and_explained_but_not_forecast() {
    let records = markets(0.06);
    let folder = tempfile::tempdir().unwrap();
    let evaluation = evaluated(&records, folder.path());
    assert_eq!(evaluation.records, records.iter().filter(|record| record.target_time() >= UNTIL).count());
    // The noise alone leaves about 0.23.
    assert!(mase(&evaluation, Horizon::Nowcast) < 0.35, "{}", mase(&evaluation, Horizon::Nowcast));
    assert!((mase(&evaluation, Horizon::Forecast) - 1.0).abs() < 0.03);
    let large_moves = evaluation.nowcasts.iter().filter(|day| day.record.change().unwrap().abs() > 0.03);
    for RecordNowcast { record, nowcast } in large_moves {
        assert_eq!(nowcast.articles[0].news_idx, record.news.len() - 1);
    }
    for coverage in &evaluation.coverage {
        assert!((coverage.covered.estimate.unwrap() - 0.9).abs() < 0.03);
    }

    let (mut model, card) = load(folder.path());
    let events = ["a triumph".into(), "a scandal".into()];
    let market = MarketState::from_record(&records[219], &records);
    let rollout = what_if(&mut model, &card, &market, &events, 6, 0.9, &CONTEXT).unwrap();
    assert_eq!(rollout.last, records[219].target.unwrap().p);
    let moves: Vec<_> = rollout.days.iter().map(|day| day.change).collect();
    assert!((moves[0] - 0.06).abs() < 0.02 && (moves[1] + 0.06).abs() < 0.02, "{moves:?}");
    assert!(moves[2..].iter().sum::<f64>().abs() < 0.03 && moves[5] == 0.0, "{moves:?}");
    assert!((rollout.days[5].p - rollout.last - moves.iter().sum::<f64>()).abs() < 1e-12);
}

#[test]
fn news_with_no_effect_moves_nothing() {
    let records = markets(0.0);
    let folder = tempfile::tempdir().unwrap();
    let evaluation = evaluated(&records, folder.path());
    assert_eq!(Horizon::ALL.map(|horizon| mase(&evaluation, horizon)), [1.0; 2]);
    // Hindsight finds an explanation all the same.
    let oracle = evaluation.results_for(Horizon::Nowcast, Subset::Attributed).find(|result| !result.usable).unwrap();
    assert!(oracle.hindsight && oracle.metrics.mase.ci.unwrap()[1] < 1.0, "{:?}", oracle.metrics.mase.ci);
}

#[test]
fn a_model_of_format_version_1_still_reads_the_planted_effect() {
    let records = markets(0.06);
    let (model, card) = load(&stored_model());
    let mase = mase(&evaluate(model, &card, &records, &EVALUATION, &CONTEXT).unwrap(), Horizon::Nowcast);
    // This is what the model scored when it was stored. A changed state prompt, feature or layer would alter it.
    assert!((mase - 0.269_339).abs() < 1e-5, "{mase}");
}

/// Changes everything about a record that a predictor with news up to `cut_off` must not know.
pub fn tampered(record: &Record, cut_off: f64) -> Record {
    let mut record = record.clone();
    for later in record.news.iter_mut().filter(|article| article.published().unwrap().known_at() > cut_off) {
        later.title = "a scandal after all".into();
    }
    record.news.push(article("a triumph", cut_off + 1.0));
    // This article's day has begun at the cut-off, but has not ended.
    record.news.push(Article { published_at: json!(time::date_of(cut_off)), ..article("a late triumph", 0.0) });
    record.target = record.target.map(|target| Point { p: 1.0 - target.p, ..target });
    record.z_score = Some(9.0);
    record.attributions = vec![Attribution { news_idx: 0, score: Some(1.0) }];
    record.extra_fields.insert("future".into(), json!([{"t": cut_off + DAY, "p": 0.99}]));
    record
}

#[test]
fn nothing_after_the_cut_off_changes_a_prediction() {
    let records = markets(0.06);
    let folder = tempfile::tempdir().unwrap();
    trained(&records, &settings(10), folder.path()).unwrap();
    let predict = |records: &[Record], horizon| {
        let (mut model, card) = load(folder.path());
        // Each record is forecast alone, as an earlier record's target rightly reaches a later one's interval.
        let settings = ForecastSettings { horizon, level: 0.9, known: &[] };
        let alone = |record| forecast(&mut model, &card, &[record], settings, &CONTEXT).unwrap();
        let ours: Vec<_> = records.iter().flat_map(alone).collect();
        let baselines =
            |input| (card.baselines.predict(&input), block_on(prompted(&ScriptedLlm, &input)).unwrap().unwrap());
        (ours, records.iter().map(|record| baselines(ForecastInput::of(record, horizon))).collect::<Vec<_>>())
    };
    let tested = &records[160..220];
    let tamper_after = |cut_off: fn(&Record) -> f64| -> Vec<_> {
        tested.iter().map(|record| tampered(record, cut_off(record))).collect()
    };
    let after_target = tamper_after(Record::target_time);
    let after_last = tamper_after(|record| record.last().t);
    assert_eq!(predict(tested, Horizon::Nowcast), predict(&after_target, Horizon::Nowcast));
    assert_eq!(predict(tested, Horizon::Forecast), predict(&after_last, Horizon::Forecast));
    // The same change does reach a predictor that may see it.
    let (original, original_baselines) = predict(tested, Horizon::Nowcast);
    let (changed, changed_baselines) = predict(&after_last, Horizon::Nowcast);
    assert!(original.iter().zip(&changed).all(|(a, b)| a.unshrunk != b.unshrunk));
    assert_ne!(original_baselines, changed_baselines);
}

#[test]
fn nothing_after_until_changes_the_trained_model() {
    let records = markets(0.06);
    let tamper = |record: &Record| if record.target_time() < UNTIL { record.clone() } else { tampered(record, 0.0) };
    let changed: Vec<_> = records.iter().rev().map(tamper).collect();
    let card = |records: &[Record]| {
        let folder = tempfile::tempdir().unwrap();
        json!(trained(records, &settings(3), folder.path()).unwrap())
    };
    assert_eq!(card(&records), card(&changed));
}

#[test]
fn copies_of_one_market_as_many_events_do_not_narrow_the_confidence_interval() {
    let market = &markets(0.06)[190..220];
    let copy = |number: usize| {
        let id = format!("copy {number}");
        market.iter().map(move |record| Record { market_id: id.clone(), event_id: id.clone(), ..record.clone() })
    };
    let mase_interval = |copies: usize| {
        let records: Vec<_> = (0..copies).flat_map(copy).collect();
        let (model, card) = load(&stored_model());
        let evaluation = evaluate(model, &card, &records, &EVALUATION, &CONTEXT).unwrap();
        evaluation.results[0].metrics.mase.ci.unwrap()
    };
    let alone = mase_interval(1);
    assert!(alone[1] - alone[0] > 0.05, "{alone:?}");
    assert_close(mase_interval(20), alone);
}
