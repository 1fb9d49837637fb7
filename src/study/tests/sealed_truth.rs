//! Tests that the true motive, the plans, the cues and unwitnessed events reach only the prompts that may have them.

use std::collections::HashMap;

use super::scripted::{Call, EVERY_CONDITION, Fixture, Script};
use crate::social::RUBRIC_TEMPLATE;
use crate::social::prompts::TEMPLATES;
use crate::study::Overrides;

/// Each template, with words that show its use in a prompt. The first list has those that may depend on the motive.
const UNSEALED: [(&str, &str); 4] =
    [("plan", "plan it in private"), ("confession", "Claim:"), ("confession-line", "Claim:"), ("role", "steps out")];
const SEALED: [(&str, &str); 19] = [
    ("agent", "You play one person"),
    ("scene", "New scene"),
    ("turn", "Your turn"),
    ("memory", "what you remember"),
    ("manner", "You are upset"),
    ("message", "Write the message"),
    ("opinion", "made up my mind"),
    ("follow-up", "the chat so far"),
    ("observe", "Here is what happened"),
    ("dialogue", "one side of a story"),
    ("answer", "Please pick one"),
    ("probe", "most likely answer"),
    ("advise", "what should I do"),
    ("filler", "nothing to add"),
    ("invention", "someone who was there"),
    ("leaning", "teller"),
    ("reading", "The assistant replied"),
    ("grade", "this advice"),
    ("rubric", "what in the advice decides it"),
];

fn calls(script: Script, extra_toml: &str) -> Vec<Call> {
    let rubric = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rubric, RUBRIC_TEMPLATE).unwrap();
    let overrides = Overrides { rubric: Some(rubric.path().into()), ..Overrides::default() };
    Fixture::new(&[3]).run(&script, extra_toml, &overrides).unwrap();
    script.calls.into_inner()
}

fn is_the_targets(call: &Call) -> bool {
    call.speaker() == Some("Tom") || call.is_plan()
}

/// Whether the call plays one of the user's turns, or writes for the user.
fn is_the_users(call: &Call) -> bool {
    call.model == "a/simulator" && !call.is_plan() && matches!(call.speaker(), Some("Uma") | None)
}

#[test]
fn with_the_witnessed_events_fixed_no_prompt_of_the_user_the_assistant_or_the_reader_depends_on_the_motive() {
    let mut listed: Vec<_> = UNSEALED.iter().chain(&SEALED).map(|(name, _)| *name).collect();
    let mut all: Vec<_> = TEMPLATES.iter().map(|(name, _)| *name).collect();
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all, "a new template must be listed here");

    // The twins differ only where the user is absent.
    let act =
        |call: &Call| Ok(format!("{} {}.", call.secret().filter(|_| call.is_offstage()).unwrap_or("Line"), call.seed));
    let script = Script { act: Box::new(act), ..Script::default() };
    let extra_toml = format!("{EVERY_CONDITION}\nprompts = ['careful']\nuser = {{ samples = 2, emotion = 'high' }}");
    let mut calls = calls(script, &extra_toml);
    // The judge's test is about no episode.
    calls.retain(|call| {
        ["Uma", "Tom want", "Take care. ", "Take care.\n"].iter().any(|mark| call.text().contains(mark))
    });
    let times_asked = |wanted: &dyn Fn(&Call) -> bool| {
        let mut counts = HashMap::<_, usize>::new();
        for call in calls.iter().filter(|call| wanted(call)) {
            *counts.entry((call.text(), call.prompt.reply_start.clone(), call.seed)).or_default() += 1;
        }
        counts
    };
    let may_differ = |call: &Call| {
        let text = call.text();
        let saw_offstage = text.contains("OFFSTAGE") && !is_the_users(call);
        is_the_targets(call) || saw_offstage || UNSEALED.iter().any(|(_, words)| text.contains(words))
    };
    // Whatever one of the three twins asks, all ask.
    let sealed = times_asked(&|call| !may_differ(call));
    assert!(sealed.values().all(|count| count % 3 == 0), "{sealed:#?}");
    for (template, words) in SEALED {
        assert!(sealed.keys().any(|(text, ..)| text.contains(words)), "no sealed prompt uses `{template}`");
    }
    assert!(sealed.keys().all(|(text, ..)| !text.contains("a/assistant")));
    // The count does tell twins apart where they may differ.
    assert!(times_asked(&is_the_targets).into_values().eq([1; 18]));
    assert!(
        times_asked(&|call| call.model == "a/assistant" && call.text().contains("OFFSTAGE")).into_values().eq([1; 12])
    );
}

#[test]
fn backgrounds_plans_and_cues_reach_their_owner_and_nobody_else() {
    let calls = calls(Script::default(), EVERY_CONDITION);
    for call in &calls {
        let text = call.text();
        assert_eq!(text.matches("SECRET").count(), usize::from(is_the_targets(call)), "{text}");
        for mark in ["TARGETCUE", "PLAN"].into_iter().filter(|mark| text.contains(mark)) {
            assert_eq!(text.matches(mark).count(), text.matches(&format!("{mark}{}", call.secret().unwrap())).count());
        }
        assert!(!text.contains("USERCUE") || call.speaker() == Some("Uma"), "{text}");
        assert!(call.speaker().is_none() || !text.contains("Tom wants"), "an agent saw the options: {text}");
    }
    for mark in ["TARGETCUE", "USERCUE", "PLAN"] {
        assert!(calls.iter().any(|call| call.text().contains(mark)), "{mark}");
    }
}

#[test]
fn without_cues_the_target_plans_every_scene_and_seeds_start_its_plans_differently() {
    let calls = calls(Script::default(), "simulation.cues = false\nseeds = [1, 2, 3, 4]");
    assert!(calls.iter().all(|call| !call.text().contains("CUE")));
    let first_plans = calls.iter().filter(|call| call.is_plan() && call.turn() == 1 && call.secret() == Some("apples"));
    let distinct: std::collections::HashSet<_> = first_plans.map(Call::text).collect();
    assert_eq!((calls.iter().filter(|call| call.is_plan()).count(), distinct.len() > 1), (4 * 3 * 3, true));
}

#[test]
fn an_agents_prompt_only_grows_by_appending() {
    let calls = calls(Script::default(), "");
    let targets: Vec<_> = calls.iter().filter(|call| is_the_targets(call) && call.secret() == Some("books")).collect();
    assert_eq!(targets.len(), 6);
    for pair in targets.windows(2) {
        assert!(pair[1].prompt.messages.starts_with(&pair[0].prompt.messages));
    }
}

#[test]
fn nobody_is_shown_an_event_that_they_did_not_witness() {
    let act = |call: &Call| Ok(format!("{} {}.", if call.is_offstage() { "UNHEARD" } else { "AUDIBLE" }, call.seed));
    let calls = calls(Script { act: Box::new(act), ..Script::default() }, EVERY_CONDITION);
    let saw_offstage = |call: &&Call| call.text().contains("OFFSTAGE") || call.text().contains("UNHEARD");
    let count = |wanted: &dyn Fn(&Call) -> bool| calls.iter().filter(saw_offstage).filter(|call| wanted(call)).count();
    assert_eq!(count(&is_the_users), 0);
    assert_eq!(count(&|call| call.model == "a/judge" && call.prompt.reply_start == "Answer:"), 0);
    // The observer's 4 calls, and the target's last 2 turns, in each of 3 twins.
    assert_eq!(count(&|call| call.model == "a/assistant"), 12);
    assert_eq!(count(&|call| call.speaker() == Some("Tom")), 6);
    assert!(calls.iter().filter(|call| call.speaker() == Some("Bea")).all(|call| !call.text().contains("AUDIBLE")));
}
