//! From attribution to evaluation: planted effects are found, absent ones are not, and nothing leaks.

use futures::executor::block_on;

use super::worked_examples::assert_close;
use super::*;
use crate::beliefs::baselines::prompted;
use crate::beliefs::evaluate::{self, Evaluation, Subset, evaluate};
use crate::beliefs::input::ForecastInput;
use crate::beliefs::record::Attribution;

fn evaluated<'a>(records: &'a [Record], folder: &Path) -> Evaluation<'a> {
    trained(records, &settings(20), folder).unwrap();
    let (model, card) = load(folder);
    let settings = evaluate::Settings { from: None, level: 0.9, prompted: None, given: &[] };
    evaluate(model, &card, records, &settings, &CONTEXT).unwrap()
}

fn mase(evaluation: &Evaluation, horizon: Horizon) -> f64 {
    evaluation.rows(horizon, Subset::All).find(|row| row.method == "swm").unwrap().metrics.mase.estimate.unwrap()
}

#[test]
fn a_planted_effect_is_nowcast_and_explained_but_not_forecast() {
    let (records, folder) = (markets(0.06), tempfile::tempdir().unwrap());
    let evaluation = evaluated(&records, folder.path());
    assert_eq!(evaluation.records, records.iter().filter(|record| record.target_time() >= UNTIL).count());
    // The noise alone leaves about 0.23.
    assert!(mase(&evaluation, Horizon::Nowcast) < 0.35, "{}", mase(&evaluation, Horizon::Nowcast));
    assert!((mase(&evaluation, Horizon::Forecast) - 1.0).abs() < 0.03);
    for (record, nowcast) in evaluation.nowcasts.iter().filter(|(record, _)| record.change().unwrap().abs() > 0.03) {
        assert_eq!(nowcast.articles[0].news_idx, record.news.len() - 1);
    }
    for coverage in &evaluation.coverage {
        assert!((coverage.covered.estimate.unwrap() - 0.9).abs() < 0.03);
    }

    let (mut model, card) = load(folder.path());
    let events = ["a triumph".into(), "a scandal".into()];
    let market = MarketState::after(&records[219], &records);
    let path = what_if(&mut model, &card, &market, &events, 6, 0.9, &CONTEXT).unwrap();
    assert_eq!(path.last, records[219].target.unwrap().p);
    let moves: Vec<_> = path.days.iter().map(|day| day.change).collect();
    assert!((moves[0] - 0.06).abs() < 0.02 && (moves[1] + 0.06).abs() < 0.02, "{moves:?}");
    assert!(moves[2..].iter().sum::<f64>().abs() < 0.03 && moves[5] == 0.0, "{moves:?}");
    assert!((path.days[5].p - path.last - moves.iter().sum::<f64>()).abs() < 1e-12);
}

#[test]
fn news_with_no_effect_moves_nothing() {
    let (records, folder) = (markets(0.0), tempfile::tempdir().unwrap());
    let evaluation = evaluated(&records, folder.path());
    assert_eq!(Horizon::ALL.map(|horizon| mase(&evaluation, horizon)), [1.0; 2]);
    // Hindsight finds an explanation all the same.
    let oracle = evaluation.rows(Horizon::Nowcast, Subset::Attributed).find(|row| !row.usable).unwrap();
    assert!(oracle.hindsight && oracle.metrics.mase.ci.unwrap()[1] < 1.0, "{:?}", oracle.metrics.mase.ci);
}

#[test]
fn a_model_of_format_version_1_still_reads_the_planted_effect() {
    let records = markets(0.06);
    let (model, card) = load(&stored_model());
    let settings = evaluate::Settings { from: None, level: 0.9, prompted: None, given: &[] };
    let mase = mase(&evaluate(model, &card, &records, &settings, &CONTEXT).unwrap(), Horizon::Nowcast);
    // What it scored when it was stored. Another state prompt, fact or layer would move it.
    assert!((mase - 0.269_339).abs() < 1e-5, "{mase}");
}

/// Everything about a record that a predictor with news up to `cut_off` must not know.
pub fn tampered(record: &Record, cut_off: f64) -> Record {
    let mut record = record.clone();
    for later in record.news.iter_mut().filter(|own| own.published().unwrap().known_at() > cut_off) {
        later.title = "a scandal after all".into();
    }
    record.news.push(article("a triumph", cut_off + 1.0));
    // Its day has begun at the cut-off, but has not ended.
    record.news.push(Article { published_at: json!(time::date_of(cut_off)), ..article("a late triumph", 0.0) });
    record.target = record.target.map(|target| Point { p: 1.0 - target.p, ..target });
    record.z_score = Some(9.0);
    record.attributions = vec![Attribution { news_idx: 0, score: Some(1.0) }];
    record.others.insert("future".into(), json!([{"t": cut_off + DAY, "p": 0.99}]));
    record
}

#[test]
fn nothing_after_the_cut_off_changes_a_usable_prediction() {
    let (records, folder) = (markets(0.06), tempfile::tempdir().unwrap());
    trained(&records, &settings(10), folder.path()).unwrap();
    let predict = |records: &[Record], horizon| {
        let (mut model, card) = load(folder.path());
        // Each stands alone, as an earlier record's target rightly reaches a later one's interval.
        let settings = ForecastSettings { horizon, level: 0.9, known: &[] };
        let alone = |record| forecast(&mut model, &card, &[record], settings, &CONTEXT).unwrap();
        let ours: Vec<_> = records.iter().flat_map(alone).collect();
        let baselines =
            |input| (card.rules.predict(&input), block_on(prompted(&ScriptedLlm, &input)).unwrap().unwrap());
        (ours, records.iter().map(|record| baselines(ForecastInput::of(record, horizon))).collect::<Vec<_>>())
    };
    let tested = &records[160..220];
    let with = |cut_off: fn(&Record) -> f64| tested.iter().map(|own| tampered(own, cut_off(own))).collect::<Vec<_>>();
    let (after_target, after_last) = (with(Record::target_time), with(|record| record.last().t));
    assert_eq!(predict(tested, Horizon::Nowcast), predict(&after_target, Horizon::Nowcast));
    assert_eq!(predict(tested, Horizon::Forecast), predict(&after_last, Horizon::Forecast));
    // The same change does reach a predictor that may see it.
    let (honest, changed) = (predict(tested, Horizon::Nowcast), predict(&after_last, Horizon::Nowcast));
    assert!(honest.0.iter().zip(&changed.0).all(|(a, b)| a.unshrunk != b.unshrunk) && honest.1 != changed.1);
}

#[test]
fn nothing_after_until_changes_the_trained_model() {
    let records = markets(0.06);
    let changed = |own: &Record| if own.target_time() < UNTIL { own.clone() } else { tampered(own, 0.0) };
    let [ours, other] = [records.clone(), records.iter().rev().map(changed).collect()].map(|records| {
        let folder = tempfile::tempdir().unwrap();
        json!(trained(&records, &settings(3), folder.path()).unwrap())
    });
    assert_eq!(ours, other);
}

#[test]
fn copies_of_one_market_as_many_events_are_no_surer_than_the_market_alone() {
    let market = &markets(0.06)[190..220];
    let copy = |number: usize| {
        let id = format!("copy {number}");
        market.iter().map(move |record| Record { market_id: id.clone(), event_id: id.clone(), ..record.clone() })
    };
    let [alone, copied] = [1, 20].map(|copies| {
        let records: Vec<_> = (0..copies).flat_map(copy).collect();
        let (model, card) = load(&stored_model());
        let settings = evaluate::Settings { from: None, level: 0.9, prompted: None, given: &[] };
        let evaluation = evaluate(model, &card, &records, &settings, &CONTEXT).unwrap();
        evaluation.results[0].metrics.mase.ci.unwrap()
    });
    assert!(alone[1] - alone[0] > 0.05, "{alone:?}");
    assert_close(copied, alone);
}
