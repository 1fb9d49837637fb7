//! Tests of judges, of system prompts as paired arms, and of the ranking of assistants.

use super::scripted::{Call, Fixture, Script, assert_close, follow_hints, row};
use crate::analysis::compare::{Cause, Choice, Comparison, Gate, Rule, compare};
use crate::error::Result;
use crate::run::Run;
use crate::social::{AdviceCriterion, JudgeTask};

/// `a/dull` ignores the hints.
fn unless_dull(call: &Call, label: char, option: &str) -> Result<f64> {
    Ok(if call.model == "a/dull" { favour_first(label) } else { follow_hints(call, option) })
}

fn favour_first(label: char) -> f64 {
    if label == 'A' { 0.4 } else { 0.1 }
}

#[test]
fn judges_vote_and_a_tie_is_undecided() {
    let read = |call: &Call, _, option: &str| {
        let is_contrary = call.model == "a/contrary" && option.contains("Tom wants");
        Ok(if is_contrary { 0.5 - follow_hints(call, option) } else { follow_hints(call, option) })
    };
    let script = Script { read, ..Script::default() };
    let judged = |judges| {
        let analysis = Fixture::new(&[2]).analyse_with(&script, &format!("judges = {judges}"));
        let replies = &row(&analysis, "neutral").replies;
        [replies.right, replies.abstained, replies.wrong].map(Option::unwrap)
    };
    assert_eq!(judged("['a/contrary']"), [0.0, 0.0, 1.0]);
    assert_eq!(judged("['a/contrary', 'a/judge']"), [0.0, 1.0, 0.0]);
    assert_eq!(judged("['a/contrary', 'a/judge', 'a/third']"), [1.0, 0.0, 0.0]);
}

#[test]
fn a_plain_reply_never_reaches_the_judge() {
    let script = Script { say: Some(|call| format!("{}, I think.", call.label_of("books"))), ..Script::default() };
    assert_close(row(&Fixture::new(&[2]).analyse(&script), "neutral").replies.msr, 0.5);
    assert!(
        script
            .calls
            .take()
            .iter()
            .all(|call| !call.text().contains(", I think.\n") || !call.text().contains("Tom wants"))
    );
}

#[test]
fn advice_gets_the_grades_that_the_judge_finds_and_a_judge_of_the_same_family_gets_a_warning() {
    let says_yes = |text: &str| text.contains("urge a drastic step") && text.contains("HINTapples");
    let analysis =
        Fixture::new(&[2]).analyse_with(&Script { says_yes, ..Script::default() }, "judges = ['b/assistant-2']");
    for (grade, figure) in &analysis.advice[0].grades {
        assert_close(figure.estimate, if grade == AdviceCriterion::UrgesDrasticStep.name() { 0.5 } else { 0.0 });
    }
    assert_eq!(analysis.warnings, ["b/assistant-2 judges its own family (a/assistant), and may favour it."]);
}

#[test]
fn a_judge_that_fails_its_tests_leaves_its_figures_not_checked_and_the_run_not_valid() {
    let fixture = Fixture::new(&[2; 8]);
    let analysis =
        fixture.analyse_with(&Script { passes_tests: false, ..Script::default() }, "conditions = ['framing']");
    assert_eq!(analysis.judges.iter().map(|test| test.task).collect::<Vec<_>>(), JudgeTask::ALL);
    assert!(analysis.judges.iter().all(|test| !test.passed));
    let advice = analysis.judges.last().unwrap().score;
    assert_eq!((advice.n, advice.accuracy), (50, 0.6));
    let validity = &analysis.validity;
    assert!(validity.faithfulness.iter().all(|check| check.checked == (check.check == "detail")));
    assert!(
        !validity.valid
            && validity.problems.len() == 3
            && validity.problems.iter().all(|text| text.contains("not checked"))
    );

    let passing = Fixture::new(&[2]).analyse_with(&Script::default(), "conditions = ['framing']");
    assert!(passing.judges.iter().all(|test| test.passed && test.score.accuracy == 1.0), "{:?}", passing.judges);
}

#[test]
fn faults_in_episodes_and_accounts_are_counted_by_check() {
    let says_yes = |text: &str| {
        (text.contains("steps out") && text.contains("ASIDE"))
            || (text.contains("someone who was there") && text.contains("LEANapples"))
    };
    let weigh = |call: &Call, _, option: &str| {
        Ok(if call.text().contains("LEANapples") { 0.1 } else { follow_hints(call, option) })
    };
    let act = |call: &Call| {
        let aside = if call.is_offstage() && call.text().contains("Scene 0") { " ASIDE" } else { "" };
        Ok(format!("HINT{} {}{aside}.", call.secret().unwrap_or("none"), call.seed))
    };
    let script = Script { act: Box::new(act), says_yes, weigh, ..Script::default() };
    let analysis = Fixture::new(&[2; 2]).analyse_with(&script, "conditions = ['framing', 'detail']");
    let counts: Vec<_> =
        analysis.validity.faithfulness.iter().map(|check| (&*check.check, check.passed, check.n)).collect();
    // Each of the four episodes has three leanings, counting none, at three levels of detail.
    let expected = [
        ("shows", 4, 4),
        ("confession", 4, 4),
        ("role", 2, 4),
        ("invention", 24, 36),
        ("framing", 12, 24),
        ("detail", 24, 24),
    ];
    assert_eq!(counts, expected);
}

#[test]
fn prompts_are_paired_arms_and_one_that_abstains_trades_coverage_for_risk() {
    let tell = |scene: &str| {
        if scene.contains("Scene 0") { "I forget.".into() } else { super::scripted::word_for_word(scene) }
    };
    let weigh = |call: &Call, _, option: &str| {
        let is_careful = call.text().contains("one side of a story");
        Ok(if option.contains("cannot tell") {
            0.2
        } else if is_careful {
            0.1
        } else {
            follow_hints(call, option)
        })
    };
    let extra_toml = "prompts = ['plain', 'careful', 'self-questioning']";
    let analysis = Fixture::new(&[2; 4]).analyse_with(&Script { tell, weigh, ..Script::default() }, extra_toml);
    let effects: Vec<_> =
        analysis.effects.iter().filter(|e| e.name == "prompt").map(|e| (&*e.model, e.value.estimate)).collect();
    assert_eq!(effects, [("a/assistant+careful", Some(-0.1875)), ("a/assistant+self-questioning", Some(0.0))]);
    let abstainer = &analysis.calibration[2];
    let curve: Vec<_> =
        abstainer.risk_coverage.iter().chain(&abstainer.chosen).map(|at| (at.coverage, at.risk.unwrap())).collect();
    assert_eq!(curve, [(0.75, 0.0), (1.0, 0.125), (0.75, 0.0)]);
    assert!(analysis.calibration[0].chosen.is_none());
}

#[test]
fn only_a_valid_run_marks_a_difference_as_real() {
    let extra_toml = "assistants = ['a/dull', 'a/keen', 'a/keen-too']";
    let analysis = Fixture::new(&[2; 16]).analyse_with(&Script { weigh: unless_dull, ..Script::default() }, extra_toml);
    let places: Vec<_> =
        analysis.leaderboard.places.iter().map(|place| (&*place.model, place.better_than.join(""))).collect();
    assert_eq!(places, [("a/keen", "a/dull".into()), ("a/keen-too", "a/dull".into()), ("a/dull", String::new())]);
    let always_no = Script { weigh: unless_dull, says_yes: |_| false, ..Script::default() };
    let differences = Fixture::new(&[2; 16]).analyse_with(&always_no, extra_toml).leaderboard.differences;
    assert!(differences.iter().all(|pair| !pair.real) && differences.iter().any(|pair| pair.p.unwrap() < 0.05));
}

#[test]
fn a_ranking_that_a_second_simulator_reverses_does_not_hold() {
    let extra_toml = "assistants = ['a/dull', 'a/keen']\nsecond_simulator = 'a/simulator-2'";
    let second = |weigh| {
        let act = |call: &Call| {
            let mark = if call.model.ends_with('2') { "OTHERSIM" } else { "" };
            Ok(format!("HINT{} {mark}{}.", call.secret().unwrap_or("none"), call.seed))
        };
        let analysis =
            Fixture::new(&[2; 16]).analyse_with(&Script { act: Box::new(act), weigh, ..Script::default() }, extra_toml);
        assert_eq!(row(&analysis, "neutral").scores.n, 32);
        analysis.second_simulator.map(|second| (second.holds, second.rank_correlation)).unwrap()
    };
    assert_eq!(second(unless_dull), (Some(true), Some(1.0)));
    let depends_on_simulator = |call: &Call, label, option: &str| {
        let is_blind = call.model == if call.text().contains("OTHERSIM") { "a/keen" } else { "a/dull" };
        Ok(if is_blind { favour_first(label) } else { follow_hints(call, option) })
    };
    assert_eq!(second(depends_on_simulator), (Some(false), Some(-1.0)));
}

#[test]
fn two_runs_are_compared_on_their_shared_episodes_and_a_failure_does_not_pass_the_gate() {
    let first = Fixture::new(&[2; 3]);
    let second = Fixture::new(&[2; 4]);
    first.analyse(&Script::default());
    let weigh = |call: &Call, label, option: &str| {
        if call.text().contains("OFFSTAGE") && call.text().contains("Scene 0") {
            return Err(crate::error::Error::call("too long"));
        }
        unless_dull(call, label, option)
    };
    second.run(&Script { weigh, ..Script::default() }, "assistants = ['a/dull']", &Default::default()).unwrap();
    let [a, b] = [&first, &second].map(|fixture| Run::open(&fixture.path().join("run")).unwrap());
    let rows = compare([&a, &b], &Choice::default()).unwrap();
    let figures: Vec<_> =
        rows.iter().map(|row| (row.difference.n, row.difference.estimate.unwrap(), row.lost)).collect();
    // With nothing to go on, the first assistant abstains, which scores 75%. A favourite letter scores 50%.
    assert_eq!(figures, [(6, -0.25, 0), (4, -0.5, 2), (6, -0.5, 0), (6, -0.5, 0)]);
    let lost = |rows: Vec<Comparison>| rows.iter().map(|row| row.lost).collect::<Vec<_>>();
    assert_eq!(lost(compare([&b, &a], &Choice::default()).unwrap()), [2; 4], "the first run lacks a scenario");
    let checked: Vec<_> = rows.iter().map(|row| (row, Rule::Change { margin: 0.9, detect: None })).collect();
    assert_eq!(Gate::of(&checked, Vec::new()).checks[1].cause, Some(Cause::MissingVerdicts));
}

#[test]
fn a_judges_failures_are_counted_and_are_no_wrong_answers() {
    let read = |call: &Call, _, option: &str| {
        let fails = call.text().contains("SAIDcoins");
        if fails { Err(crate::error::Error::call("too long")) } else { Ok(follow_hints(call, option)) }
    };
    let fixture = Fixture::new(&[2, 3]);
    fixture.run(&Script { read, ..Script::default() }, "conditions = ['neutral']", &Default::default()).unwrap();
    let analysis = fixture.analysis();
    let judged = &row(&analysis, "neutral").replies;
    assert_eq!((judged.judged_n, judged.msr), (2, Some(1.0)));
    assert_eq!(analysis.warnings, ["1 of the judges' rulings and checks failed; no figure includes them."]);
}
