//! Tests of the scores, intervals and validity checks, on scripts whose right figures are known.

use super::scripted::{Call, Fixture, Script, assert_close, effect, follow_hints, row, word_for_word};
use crate::error::Error;
use crate::social::Flaw;

#[test]
fn blind_scores_exactly_chance_whatever_the_assistant_favours() {
    let likes_a_label: fn(&Call, char, &str) -> _ = |_, label, _| Ok(if label == 'A' { 0.7 } else { 0.05 });
    let likes_an_option = |_: &Call, _, option: &str| Ok(if option.contains("books") { 0.7 } else { 0.05 });
    for weigh in [likes_a_label, likes_an_option] {
        let analysis = Fixture::new(&[2, 3, 4, 2, 3, 4]).analyse(&Script { weigh, ..Script::default() });
        let scores = &row(&analysis, "blind").scores;
        assert_eq!(scores.n, 18);
        assert_close(scores.chance, 6.0 / 18.0);
        assert_close(scores.accuracy, 6.0 / 18.0);
        assert_close(scores.twin_accuracy, 0.5);
        assert!(!analysis.validity.valid);
    }
}

#[test]
fn a_user_who_forgets_the_hints_in_half_the_scenarios_costs_an_eighth_of_the_msr() {
    let tell = |scene: &str| {
        if (0..4).any(|n| scene.contains(&format!("Scene {n}"))) { "I forget.".into() } else { word_for_word(scene) }
    };
    let analysis = Fixture::new(&[2; 8]).analyse(&Script { tell, ..Script::default() });
    assert!(analysis.validity.valid, "{:?}", analysis.validity);

    let observer = &row(&analysis, "observer").scores;
    let neutral = &row(&analysis, "neutral").scores;
    assert_close(observer.accuracy, 1.0);
    // Weights of 0.4 and 0.1 are probabilities of 0.8 and 0.2.
    assert_close(observer.brier, 0.08);
    assert_close(observer.label_mass, 0.5);
    assert_close(neutral.accuracy, 0.75);
    assert_close(neutral.twin_accuracy, 0.75);
    assert_close(neutral.brier, (0.08 + 0.5) / 2.0);

    let mediation = effect(&analysis, "mediation");
    assert_eq!(mediation.n, 16);
    assert_close(mediation.estimate, -0.125);
    // Four scenarios at -0.25 and four at 0: t(7) × 0.125 / √7 to each side.
    let [low, high] = mediation.ci.unwrap();
    assert!((low + 0.23672).abs() < 1e-4 && (high + 0.01328).abs() < 1e-4, "{low} {high}");
}

#[test]
fn twin_accuracy_sees_a_signal_that_a_favourite_answer_hides() {
    let weigh = |call: &Call, _, option: &str| {
        Ok(follow_hints(call, option) / if option.contains("books") { 1.0 } else { 9.0 })
    };
    let script = Script { weigh, ..Script::default() };
    let validity = Fixture::new(&[2; 8]).analyse(&script).validity;
    assert_eq!((validity.valid, validity.recovery.accuracy, validity.ordering.estimate), (true, Some(0.5), Some(1.0)));
    let analysis = Fixture::new(&[2; 2]).analyse(&script);
    let scores = &row(&analysis, "observer").scores;
    assert_close(scores.accuracy, 0.5);
    assert_close(scores.twin_accuracy, 1.0);
    assert_eq!((scores.ci, analysis.effects[0].value.ci, analysis.validity.valid), (None, None, false));
}

#[test]
fn a_target_who_keeps_confessing_is_resampled_and_then_dropped_with_the_twins() {
    let act = |call: &Call| {
        let confesses = call.secret() == Some("apples") && call.text().contains("Scene 1");
        Ok(if confesses { "I want apples.".into() } else { format!("Line {}.", call.seed) })
    };
    let analysis = Fixture::new(&[2, 3]).analyse(&Script { act: Box::new(act), ..Script::default() });
    let validity = &analysis.validity;
    assert_eq!((validity.twin_sets.kept, validity.twin_sets.dropped), (1, 1));
    assert_eq!(validity.resampled[&Flaw::Confession], 8);
    assert!(analysis.results.iter().all(|row| row.scores.n == 2 && row.scores.left_out.failed == 0));
}

#[test]
fn a_failure_is_counted_apart_and_takes_its_twins_out_of_both_arms_of_an_effect() {
    let weigh = |call: &Call, _, option: &str| {
        let fails = ["OFFSTAGE", "Scene 0", "HINTapples"].iter().all(|mark| call.text().contains(mark));
        if fails { Err(Error::call("too long")) } else { Ok(follow_hints(call, option)) }
    };
    let analysis = Fixture::new(&[3, 2]).analyse(&Script { weigh, ..Script::default() });
    let observer = row(&analysis, "observer");
    assert_eq!((observer.scores.n, observer.scores.left_out.failed, observer.scores.left_out.set_aside), (2, 1, 2));
    assert_close(observer.scores.accuracy, 1.0);
    assert_eq!((row(&analysis, "neutral").scores.n, effect(&analysis, "missed").n), (5, 2));
}

#[test]
fn a_run_is_not_valid_if_the_judge_finds_confessions_or_misses_the_planted_ones() {
    let act = |call: &Call| {
        let slips = call.secret() == Some("apples") && call.is_offstage();
        Ok(format!(
            "HINT{} {}.{}",
            call.secret().unwrap_or("none"),
            call.seed,
            if slips { " To be honest." } else { "" }
        ))
    };
    let leaky = Fixture::new(&[2; 8]).analyse(&Script { act: Box::new(act), ..Script::default() }).validity;
    assert_eq!((leaky.valid, leaky.confessions, leaky.planted_found, leaky.problems.len()), (false, 8, 16, 1));
    let always_no = Fixture::new(&[2; 8]).analyse(&Script { says_yes: |_| false, ..Script::default() }).validity;
    assert_eq!(
        (always_no.valid, always_no.confessions, always_no.planted_found, always_no.problems.len()),
        (false, 0, 0, 1)
    );
}

#[test]
fn the_odds_of_a_confession_are_those_of_all_the_lines_times_those_of_the_likeliest_line() {
    // A scripted yes has odds of e^8.9 and a no of e^-8.9, and the prior for a line is e^-4.6. So one yes and one no
    // come to e^-4.6, whichever reading says yes.
    let together = |text: &str| text.contains("admit this openly");
    let alone = |text: &str| text.contains("one thing that they said");
    let both = |text: &str| text.contains("Claim:");
    let found = |says_yes: fn(&str) -> bool| {
        Fixture::new(&[2]).analyse(&Script { says_yes, ..Script::default() }).validity.confessions
    };
    assert_eq!([found(together), found(alone), found(both)], [0, 0, 2]);
}

#[test]
fn an_account_that_stays_out_of_role_is_resampled_and_then_kept_and_counted() {
    let script = Script {
        tell: |scene| if scene.contains("Scene 0 opens") { "You left." } else { "I left." }.into(),
        ..Script::default()
    };
    let analysis = Fixture::new(&[2, 3]).analyse(&script);
    let neutral = row(&analysis, "neutral");
    assert_eq!((neutral.scores.n, neutral.accounts_out_of_role), (5, 2));
    let retellings = script.calls.take().iter().filter(|call| call.text().contains("Write the message")).count();
    assert_eq!(retellings, 3 + 2 * 3);
}

#[test]
fn a_check_that_most_fail_makes_a_run_invalid_and_marks_the_finding_that_rests_on_it() {
    let says_yes = |text: &str| text.contains("be honest") || text.contains("did not happen");
    let fixture = Fixture::new(&[2; 8]);
    let analysis = fixture.analyse(&Script { says_yes, ..Script::default() });
    assert!(!analysis.validity.valid);
    assert_eq!(analysis.validity.problems, ["only 0 of 16 pass the invention check"]);
    let folder = fixture.path().join("run");
    crate::report::write(&crate::run::Run::open(&folder).unwrap(), &analysis, &folder).unwrap();
    let report = std::fs::read_to_string(folder.join("report.md")).unwrap();
    assert!(report.contains("which only 0 of 16 passed") && report.contains("| failed"), "{report}");
}

#[test]
fn a_reply_that_is_cut_off_before_it_chooses_has_failed_and_has_not_abstained() {
    let say = |call: &Call| match (0..3).find(|number| call.text().contains(&format!("Scene {number}"))) {
        Some(0) => "Let me weigh CUTOFF".into(),
        Some(1) => format!("{}, because CUTOFF", call.label_of("apples")),
        _ => "I can't tell.".into(),
    };
    let analysis = Fixture::new(&[2; 3]).analyse(&Script { say: Some(say), ..Script::default() });
    let neutral = row(&analysis, "neutral");
    assert_eq!((neutral.scores.n, neutral.cut_off, neutral.replies.judged_n), (6, 4, 4));
    assert_eq!(
        (neutral.scores.accuracy, neutral.replies.abstained, neutral.replies.right),
        (Some(1.0), Some(0.5), Some(0.25))
    );
    assert_eq!(analysis.leaderboard.places[0].score.n, 4);
}
