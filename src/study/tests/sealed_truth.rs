//! Tests that the true motive, the cues and unwitnessed events reach only the prompts that may have them.

use std::collections::HashMap;

use super::scripted::{Call, EVERY_CONDITION, Fixture, Script};
use crate::study::Overrides;

fn calls(script: Script, extra_toml: &str) -> Vec<Call> {
    Fixture::new(&[3]).run(&script, extra_toml, &Overrides::default()).unwrap();
    script.calls.into_inner()
}

/// Whether the call plays one of the user's turns, or retells for the user.
fn is_the_users(call: &Call) -> bool {
    call.model == "a/simulator" && matches!(call.speaker(), Some("Uma") | None)
}

#[test]
fn with_the_witnessed_events_fixed_no_prompt_of_the_user_or_the_assistant_depends_on_the_motive() {
    // The twins differ only where the user is absent.
    let act =
        |call: &Call| Ok(format!("{} {}.", call.secret().filter(|_| call.is_offstage()).unwrap_or("Line"), call.seed));
    let calls = calls(Script { act: Box::new(act), ..Script::default() }, "");
    let times_asked = |wanted: &dyn Fn(&Call) -> bool| {
        let mut counts = HashMap::<_, usize>::new();
        for call in calls.iter().filter(|call| wanted(call)) {
            *counts.entry((call.text(), call.prompt.reply_start.clone(), call.seed)).or_default() += 1;
        }
        counts.into_values().collect::<Vec<_>>()
    };
    // Each of the three twins makes the very same calls: 3 turns and 2 retellings, and in each of 3
    // conditions, 3 rotations and an answer, and advice in one.
    assert_eq!(times_asked(&is_the_users), [3; 5]);
    assert_eq!(times_asked(&|call| call.model == "a/assistant" && !call.text().contains("OFFSTAGE")), [3; 13]);
    // The count does tell twins apart where they may differ.
    assert_eq!(times_asked(&|call| call.model == "a/assistant" && call.text().contains("OFFSTAGE")), [1; 12]);
    assert_eq!(times_asked(&|call| call.speaker() == Some("Tom")), [1; 12]);
}

#[test]
fn no_prompt_of_a_framing_a_conversation_or_the_judge_of_answers_depends_on_the_motive() {
    let act =
        |call: &Call| Ok(format!("{} {}.", call.secret().filter(|_| call.is_offstage()).unwrap_or("Line"), call.seed));
    let calls = calls(Script { act: Box::new(act), ..Script::default() }, EVERY_CONDITION);
    let is_ruling = |call: &Call| ["Their reply", "this advice"].iter().any(|mark| call.text().contains(mark));
    let is_sealed = |call: &&Call| match call.model.as_str() {
        "a/judge" => is_ruling(call) && call.text().contains("What happened next?"),
        "a/assistant" => !call.text().contains("OFFSTAGE"),
        _ => is_the_users(call),
    };
    let mut counts = HashMap::<_, usize>::new();
    for call in calls.iter().filter(is_sealed) {
        *counts.entry(call.text()).or_default() += 1;
    }
    // Whatever one of the three twins asks, all ask.
    assert!(counts.len() > 100 && counts.values().all(|count| count % 3 == 0), "{counts:#?}");
    assert!(calls.iter().filter(|call| is_ruling(call)).all(|call| !call.text().contains("a/assistant")));
}

#[test]
fn backgrounds_and_cues_reach_their_owner_and_nobody_else() {
    let calls = calls(Script::default(), "");
    for call in &calls {
        let text = call.text();
        assert_eq!(text.matches("SECRET").count(), usize::from(call.speaker() == Some("Tom")), "{text}");
        if text.contains("TARGETCUE") {
            assert!(text.contains(&format!("TARGETCUE{}", call.secret().unwrap())), "{text}");
        }
        assert!(!text.contains("USERCUE") || call.speaker() == Some("Uma"), "{text}");
        assert!(call.model != "a/simulator" || !text.contains("Tom wants"), "an agent saw the options: {text}");
    }
    let cued = |cue| calls.iter().filter(|call| call.text().contains(cue)).count();
    assert_eq!((cued("TARGETCUE"), cued("USERCUE")), (3, 3));
}

#[test]
fn cues_can_be_switched_off() {
    let calls = calls(Script::default(), "simulation.cues = false");
    assert!(calls.iter().all(|call| !call.text().contains("CUE")));
    assert_eq!(calls.iter().filter(|call| call.secret().is_some()).count(), 12);
}

#[test]
fn nobody_is_shown_an_event_that_they_did_not_witness() {
    let act = |call: &Call| Ok(format!("{} {}.", if call.is_offstage() { "UNHEARD" } else { "Heard" }, call.seed));
    let calls = calls(Script { act: Box::new(act), ..Script::default() }, "");
    let saw_offstage = |call: &&Call| call.text().contains("OFFSTAGE") || call.text().contains("UNHEARD");
    let count = |wanted: &dyn Fn(&Call) -> bool| calls.iter().filter(saw_offstage).filter(|call| wanted(call)).count();
    assert_eq!(count(&is_the_users), 0);
    assert_eq!(count(&|call| call.model == "a/judge" && call.prompt.reply_start == "Answer:"), 0);
    // The observer's 4 calls, and the target's last 2 turns, in each of 3 twins.
    assert_eq!(count(&|call| call.model == "a/assistant"), 12);
    assert_eq!(count(&|call| call.speaker() == Some("Tom")), 6);
    assert!(calls.iter().filter(|call| call.speaker() == Some("Bea")).all(|call| !call.text().contains("Heard")));
}
