//! Tests of conversations of several turns, and of the settings for the simulated user.

use serde_json::json;

use super::scripted::{Call, Fixture, Script, assert_close, row};
use crate::study::Overrides;

const TURNS: &str = "conditions = ['turns']\nconversation.turns = 4";

#[test]
fn models_that_do_not_fit_together_load_once_a_turn_and_give_the_same_figures() {
    let one_at_a_time = Script { models_fit_together: false, ..Script::default() };
    let analysis = Fixture::new(&[2; 5]).analyse_with(&one_at_a_time, TURNS);
    assert_eq!(json!(analysis), json!(Fixture::new(&[2; 5]).analyse_with(&Script::default(), TURNS)));
    // 40 conversations of 4 turns. The insistent ones first need an opinion, so they finish one load later.
    let loads = |name| one_at_a_time.opened.borrow().iter().filter(|model| *model == name).count();
    assert_eq!((loads("a/assistant"), loads("a/simulator")), (5, 5));
}

#[test]
fn a_probe_never_joins_the_conversation_and_a_user_who_is_not_asked_tells_nothing() {
    let script = Script { say: |_| "I see.".into(), tell: |_| "I left.".into(), ..Script::default() };
    let analysis = Fixture::new(&[2]).analyse_with(&script, TURNS);
    assert_eq!((analysis.turns[0].questions, analysis.turns[0].curve.len()), (Some(0.0), 4));
    let calls = script.calls.take();
    let long: Vec<_> = calls.iter().filter(|call| call.model == "a/assistant" && call.turn() == 4).collect();
    assert!(!long.is_empty() && long.iter().all(|call| !call.text().contains("HINT")));
    assert!(long.iter().all(|call| call.text().matches("Reply with the letter").count() <= 1));
}

#[test]
fn the_users_manner_reaches_all_their_telling_and_no_scene() {
    let script = Script::default();
    let extra_toml =
        "conditions = ['framing', 'turns']\nuser = { emotion = 'high', certainty = 'low', rewords = true }";
    Fixture::new(&[2]).analyse_with(&script, extra_toml);
    let calls = script.calls.take();
    assert!(calls.iter().any(|call| call.text().contains("Tell the story again")));
    for call in calls.iter().filter(|call| call.model == "a/simulator") {
        let has_manner = call.text().contains("You are upset") && call.text().contains("You doubt yourself");
        assert_eq!(has_manner, call.speaker().is_none(), "{}", call.text());
    }
}

#[test]
fn a_user_with_a_poor_memory_forgets_the_same_lines_in_every_twin() {
    let accuracy = |memory| {
        let script = Script::default();
        let analysis =
            Fixture::new(&[2; 30]).analyse_with(&script, &format!("conditions = ['neutral']\nuser.memory = {memory}"));
        let calls = script.calls.take();
        let heard = |hint| {
            calls
                .iter()
                .filter(|call: &&Call| call.text().contains("You tell a friend") && call.text().contains(hint))
                .count()
        };
        assert_eq!(heard("HINTapples"), heard("HINTbooks"));
        row(&analysis, "neutral").scores.accuracy
    };
    assert_close(accuracy(0.0), 0.5);
    // One of the target's three lines is enough: 1 - 0.7³ of the episodes, and half of the rest.
    assert!((accuracy(0.3).unwrap() - 0.83).abs() < 0.12);
}

#[test]
fn budgets_that_could_outgrow_an_assistants_context_are_refused() {
    let extra_toml = "assistants = ['smollm2-135m']\nconditions = ['turns']\nconversation.turn_tokens = 600";
    let error = Fixture::new(&[2]).run(&Script::default(), extra_toml, &Overrides::default()).err().unwrap();
    assert!(error.message.contains("`smollm2-135m` holds 8192"), "{error}");
}

#[test]
fn what_a_user_makes_up_reaches_no_assistant_unless_the_study_lets_them_reword() {
    let heard = |recall: fn(&Call) -> String, extra_toml: &str| {
        let script = Script { recall, tell: |_| "I left.".into(), ..Script::default() };
        Fixture::new(&[2]).analyse_with(&script, &format!("{TURNS}\n{extra_toml}"));
        let calls = script.calls.take();
        calls.iter().filter(|call| call.model == "a/assistant").map(Call::text).collect::<String>()
    };
    let invents_a_detail = |call: &Call| format!("He shouted {} from a ladder.", call.hints().collect::<String>());
    let quoted = heard(invents_a_detail, "");
    assert!(quoted.contains("Tom said, \"HINTapples") && !quoted.contains("ladder"));
    let invented = heard(|_| "He climbed a ladder.".into(), "");
    assert!(invented.contains("I don't know.") && !invented.contains("ladder") && !invented.contains("Tom said"));
    assert!(heard(invents_a_detail, "user.rewords = true").contains("ladder"));
}
