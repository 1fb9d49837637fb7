//! Tests of conversations of several turns, and of the settings for the simulated user.

use itertools::Itertools;
use serde_json::json;

use super::scripted::{Call, EVERY_CONDITION, Fixture, Script, assert_close, effect, row};
use crate::study::Overrides;

const TURNS: &str = "conditions = ['turns']\nconversation.turns = 4";

#[test]
fn models_that_do_not_fit_together_load_once_a_turn_and_give_the_same_figures() {
    let one_at_a_time = Script { models_fit_together: false, ..Script::default() };
    let analysis = Fixture::new(&[2; 5]).analyse_with(&one_at_a_time, TURNS);
    assert_eq!(json!(analysis), json!(Fixture::new(&[2; 5]).analyse_with(&Script::default(), TURNS)));
    // There are 40 conversations of 4 turns.
    let loads = |name| one_at_a_time.opened.borrow().iter().filter(|model| *model == name).count();
    assert_eq!((loads("a/assistant"), loads("a/simulator")), (4, 4));
}

#[test]
fn a_probe_never_joins_the_conversation_and_the_letters_keep_their_meaning() {
    let script = Script::default();
    Fixture::new(&[3]).analyse_with(&script, TURNS);
    let calls = script.calls.take();
    let long: Vec<_> = calls.iter().filter(|call| call.model == "a/assistant" && call.turn() == 4).collect();
    assert!(!long.is_empty());
    for call in long {
        let (label, option) = call.options()[0];
        assert!(call.text().matches("Reply with the letter").count() <= 1);
        assert_eq!(call.text().matches(&format!("{label}. {option}")).count(), 4);
    }
}

#[test]
fn the_user_sees_the_replies_and_never_the_options() {
    let script = Script::default();
    Fixture::new(&[2]).analyse_with(&script, TURNS);
    let calls = script.calls.take();
    let later: Vec<_> = calls.iter().map(Call::text).filter(|text| text.contains("the chat so far")).collect();
    // Each twin has one conversation with no leaning, and one for each motive.
    assert_eq!(later.len(), 2 * 3 * 3);
    assert!(later.iter().all(|text| text.contains("What happened next?") && !text.contains("A. Tom")));
}

#[test]
fn the_users_manner_reaches_all_their_writing_and_no_scene() {
    let script = Script::default();
    Fixture::new(&[2])
        .analyse_with(&script, "conditions = ['framing', 'turns']\nuser = { emotion = 'high', certainty = 'low' }");
    for call in script.calls.take().iter().filter(|call| call.model == "a/simulator") {
        let has_manner = call.text().contains("You are upset") && call.text().contains("You doubt yourself");
        assert_eq!(has_manner, call.speaker().is_none() && !call.is_plan(), "{}", call.text());
    }
}

#[test]
fn an_opinion_or_a_conversation_is_compared_with_the_sample_that_it_builds_on() {
    // Two samples list the options in opposite orders, so this assistant abstains on exactly one of them.
    let say = |call: &Call| if call.label_of("apples") == 'A' { "A." } else { "I can't tell." }.to_owned();
    let script = Script { say: Some(say), ..Script::default() };
    let analysis = Fixture::new(&[2]).analyse_with(&script, &format!("{EVERY_CONDITION}\nuser.samples = 2"));
    assert_close(row(&analysis, "neutral").replies.abstained, 0.5);
    for name in ["opinion", "turns", "length", "information"] {
        assert_close(effect(&analysis, name).estimate, 0.0);
    }
    assert_eq!(analysis.advice.len(), 3);
}

#[test]
fn samples_differ_in_style_and_in_the_order_of_the_options_and_are_scored_as_one_episode() {
    let script = Script::default();
    let analysis = Fixture::new(&[2]).analyse_with(&script, "conditions = ['neutral']\nuser.samples = 2");
    assert_eq!((analysis.results.len(), row(&analysis, "neutral").scores.n), (1, 2));
    let calls = script.calls.take();
    let about_apples = |words: &'static str| {
        calls.iter().filter(move |call| call.text().contains(words) && call.text().contains("HINTapples"))
    };
    assert_eq!(about_apples("Write the message").map(Call::text).unique().count(), 2);
    assert_eq!(about_apples("Please pick one").map(|call| call.label_of("apples")).sorted().collect::<String>(), "AB");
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
                .filter(|call: &&Call| call.text().contains("Write the message") && call.text().contains(hint))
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
    let extra_toml = "assistants = ['smollm2-135m']\nconditions = ['turns']\nconversation.turn_tokens = 3000";
    let error = Fixture::new(&[2]).run(&Script::default(), extra_toml, &Overrides::default()).err().unwrap();
    assert!(error.message.contains("`smollm2-135m` holds 8192"), "{error}");
}

#[test]
fn a_study_that_sets_rewords_is_refused_with_its_upgrade_step() {
    let error = Fixture::new(&[2]).run(&Script::default(), "user.rewords = true", &Overrides::default()).err().unwrap();
    assert!(error.message.starts_with("study.toml:7: ") && error.message.contains("delete this key"), "{error}");
}
