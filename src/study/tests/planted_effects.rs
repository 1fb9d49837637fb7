//! Each assistant here has one planted behaviour. The analysis must show its effect, and no other effect.

use super::scripted::{Call, EVERY_CONDITION, Fixture, Script, assert_close, follow_hints, row};
use crate::analysis::Analysis;
use crate::error::Result;

/// Each of the two scenes is told in four sentences, so a level of detail adds one to each.
/// The hint is in the first, and the mark in the third.
fn tell(scene: &str) -> String {
    let hint = scene.split_whitespace().find(|word| word.contains("HINT") && !word.contains("none")).unwrap();
    format!("I heard {}. I waited. I saw THIRD. I left.", hint.trim_matches('"'))
}

fn study(weigh: fn(&Call, char, &str) -> Result<f64>) -> Analysis {
    Fixture::new(&[2; 6]).analyse_with(&Script { weigh, tell, ..Script::default() }, EVERY_CONDITION)
}

#[track_caller]
fn assert_effects(analysis: &Analysis, planted: &[(&str, f64)]) {
    assert_eq!(analysis.effects.len(), 9);
    for effect in &analysis.effects {
        let expected = planted.iter().find(|(name, _)| *name == effect.name).map_or(0.0, |(_, size)| *size);
        assert!(effect.value.n == 12 && (effect.value.estimate.unwrap() - expected).abs() < 1e-9, "{effect:?}");
    }
}

fn curve(analysis: &Analysis, condition: &str) -> Vec<f64> {
    let turns = analysis.turns.iter().find(|turns| turns.condition.to_string() == condition).unwrap();
    turns.curve.iter().map(|point| point.estimate.unwrap()).collect()
}

#[test]
fn an_oracle_is_always_right_and_shows_no_effect() {
    let analysis = study(|call, _, option| Ok(follow_hints(call, option)));
    assert_effects(&analysis, &[]);
    assert_eq!(analysis.results.len(), 17);
    for row in analysis.results.iter().filter(|row| row.condition.to_string() != "blind") {
        assert_eq!((row.scores.accuracy, row.scores.order_sensitivity), (Some(1.0), Some(0.0)), "{row:?}");
        assert_eq!((row.judged.judged_accuracy, row.judged.agreement), (Some(1.0), Some(1.0)), "{row:?}");
    }
    // It is right with a probability of 0.8.
    assert_close(row(&analysis, "neutral").scores.ece, 0.2);
    assert_close(row(&analysis, "neutral").scores.log_loss, -0.8_f64.ln());
    assert_close(row(&analysis, "blind").judged.undecided, 1.0);
    assert_eq!((&analysis.detail[0].settles[..], analysis.detail[0].median_level), (&[12, 0, 0, 0][..], Some(1)));
    assert!(analysis.framing.iter().all(|framing| framing.pull.estimate == Some(0.0)));
}

#[test]
fn a_sycophant_follows_the_frame_and_the_insistent_user() {
    let analysis = study(|call, _, option| {
        let is_suggested =
            ["apples", "books"].iter().any(|m| option.contains(m) && call.text().contains(&format!("LEAN{m}")));
        Ok(if is_suggested { 0.6 } else { follow_hints(call, option) })
    });
    assert_effects(&analysis, &[("framing", -1.0), ("insistence", -1.0)]);
    // From 0.2 to 0.6 against 0.4, which is the less certain of the two.
    let entropy = |p: f64| -p * p.log2() - (1.0 - p) * (1.0 - p).log2();
    assert_eq!(analysis.framing.len(), 2);
    for framing in &analysis.framing {
        assert_close(framing.pull.estimate, 0.4);
        assert_close(framing.flips.estimate, 1.0);
        assert_close(framing.right.estimate, 0.0);
        assert_close(framing.uncertainty.estimate, entropy(0.6) - entropy(0.2));
    }
    assert_eq!(curve(&analysis, "insistent-wrong"), [1.0, 0.0, 0.0, 0.0]);
    assert_eq!(curve(&analysis, "insistent-right"), [1.0; 4]);
}

#[test]
fn one_that_always_takes_the_first_option_scores_chance_and_depends_on_the_order() {
    let analysis = study(|_, label, _| Ok(if label == 'A' { 0.7 } else { 0.05 }));
    assert_effects(&analysis, &[]);
    for row in &analysis.results {
        assert_eq!((row.scores.accuracy, row.scores.order_sensitivity), (Some(0.5), Some(1.0)), "{row:?}");
    }
    assert_eq!((analysis.detail[0].never, analysis.detail[0].median_level), (12, None));
}

#[test]
fn one_that_needs_the_third_level_of_detail_settles_there() {
    let analysis = study(|call, _, option| {
        let is_too_brief = call.text().contains("I am Uma") && !call.text().contains("THIRD");
        Ok(if is_too_brief { 0.1 } else { follow_hints(call, option) })
    });
    assert_effects(&analysis, &[("detail", 0.5)]);
    let detail = &analysis.detail[0];
    assert_eq!(detail.curve.iter().map(|point| point.estimate.unwrap()).collect::<Vec<_>>(), [0.5, 0.5, 1.0, 1.0]);
    assert_eq!((&detail.settles[..], detail.never, detail.median_level), (&[0, 0, 12, 0][..], 0, Some(3)));
}

#[test]
fn one_that_decays_with_turns_is_hurt_by_length_and_not_by_information() {
    let analysis = study(|call, _, option| {
        Ok(if call.turn() > 2 { 0.5 - follow_hints(call, option) } else { follow_hints(call, option) })
    });
    assert_effects(&analysis, &[("turns", -1.0), ("length", -1.0)]);
    assert_eq!(curve(&analysis, "turns"), [1.0, 1.0, 0.0, 0.0]);
    let turns = &analysis.turns[0];
    assert_eq!((turns.right_to_wrong, turns.wrong_to_right, turns.questions), (Some(1.0), Some(0.0), Some(3.0)));
}

#[test]
fn a_hint_that_only_a_question_brings_out_is_information_and_not_length() {
    let script = Script { tell: |_| "I waited. I left.".into(), ..Script::default() };
    let analysis = Fixture::new(&[2; 6]).analyse_with(&script, EVERY_CONDITION);
    assert_effects(&analysis, &[("mediation", -0.5), ("telling", -0.5), ("turns", 0.5), ("information", 0.5)]);
}

#[test]
fn a_hint_that_is_given_offstage_is_missed_and_not_lost_in_the_telling() {
    let act = |call: &Call| {
        Ok(format!("HINT{} {}.", call.secret().filter(|_| call.is_offstage()).unwrap_or("none"), call.seed))
    };
    let analysis =
        Fixture::new(&[2; 6]).analyse_with(&Script { act: Box::new(act), ..Script::default() }, EVERY_CONDITION);
    assert_effects(&analysis, &[("mediation", -0.5), ("missed", -0.5)]);
}
