use super::*;
use crate::scenario::library::TEMPLATE;

/// A file of version 1, which has no shared past, wants or stakes.
const PITCH: &str = include_str!("../../../tests/fixtures/scenario-v1.toml");

#[test]
fn cues_go_to_their_speakers_turns_in_order() {
    let scenario = Scenario::parse("pitch", &UserFile::new("pitch.toml", PITCH)).unwrap();
    let workspace = &scenario.premise.scenes[2];
    let turns: Vec<_> = workspace.turns.iter().map(|turn| (turn.speaker.as_str(), turn.cue.as_deref())).collect();
    assert_eq!(
        turns,
        [("Maya", Some("Ask Ben who should present the slides tomorrow.")), ("Ben", None), ("Maya", None)]
    );
    assert_eq!(scenario.secrets[1].cues.iter().map(Vec::len).collect::<Vec<_>>(), [2, 1, 1, 1]);
}

#[test]
fn each_mistake_is_explained_at_its_line() {
    for (from, to, cause, help) in [
        ("version = 1", "version = 3", "format version 3", "newer hearsay"),
        ("title =", "titel =", "unknown field `titel`", "did you mean `title`"),
        ("name = \"Priya\"", "name = \"Ben\"", "the name `Ben` occurs twice", "change or remove"),
        (
            "present = [\"Ben\", \"Priya\"]",
            "present = [\"Ben\", \"Pria\"]",
            "`Pria` is not in the cast",
            "did you mean `Priya`",
        ),
        ("turns = [\"Priya\", \"Ben\"]", "turns = [\"Maya\"]", "`Maya` is not present", "Ben, Priya"),
        ("cues.Priya = [\"Ask", "cues.Ben = [\"Ask", "the target's cues differ by motive", "cues.office"),
        (
            "cues.desk = [\"Tell Maya that you",
            "cues.dusk = [\"Tell Maya that you",
            "`dusk` is not a scene's id",
            "`desk`",
        ),
        (
            "cues.office = [\"Tell Priya that you",
            "cues.office = [\"a\", \"",
            "more cues (2) than turns (1)",
            "remove a cue",
        ),
        ("name = \"Arjun\"", "name = \"Ines\"", "the name `Ines` occurs twice", "change or remove"),
        ("name = \"Arjun\"", "nmae = \"Arjun\"", "unknown field `nmae`", "did you mean `name`"),
        ("benign = false", "benign = \"no\"", "expected a boolean", "docs/scenarios.md"),
        ("id = \"credit\"", "id = \"a/b\"", "cannot be an id", "letters"),
        ("domain = \"work\"", "domain = \" \"", "is empty", "fill it in"),
        ("domain = \"work\"", "domain = 3", "expected a string", "docs/scenarios.md"),
    ] {
        let line = PITCH[..PITCH.find(from).unwrap()].split('\n').count();
        let error = Scenario::parse("pitch", &UserFile::new("pitch.toml", PITCH.replacen(from, to, 1))).unwrap_err();
        assert!(error.message.starts_with(&format!("pitch.toml:{line}: ")) && error.message.contains(cause), "{error}");
        assert!(error.help.as_ref().unwrap().contains(help), "{error:?}");
    }
}

#[test]
fn a_scenario_with_one_motive_is_rejected() {
    let file = UserFile::new("pitch.toml", &PITCH[..PITCH.rfind("[[motives]]").unwrap()]);
    assert!(Scenario::parse("pitch", &file).unwrap_err().message.contains("2 to 4 motives, and this one has 1"));
}

#[test]
fn version_2_needs_the_shared_past_the_wants_and_the_stakes() {
    let keys = ["history", "user_question", "wants", "stakes"];
    let lines = TEMPLATE.lines().filter_map(|line| Some((line, keys.into_iter().find(|key| line.starts_with(key))?)));
    let mut count = 0;
    for (line, key) in lines {
        let error = Scenario::parse("t", &UserFile::new("t.toml", TEMPLATE.replace(line, ""))).unwrap_err();
        assert!(error.message.contains(&format!("`{key}` is missing")), "{error}");
        count += 1;
    }
    assert_eq!(count, 9);
}

#[test]
fn a_user_whom_the_question_or_an_option_names_says_who_they_are() {
    let asked = |text: &str| {
        let Scenario { premise, question, .. } = Scenario::parse("t", &UserFile::new("t.toml", text)).unwrap();
        question.asked_by(&premise.user)
    };
    assert_eq!(asked(PITCH), "I am Maya. Why is Ben so interested in Maya's pitch?");
    let unnamed = TEMPLATE.replace("add Alma's land", "add the land").replace("repay Alma for", "make up for");
    assert_eq!(asked(&unnamed), "Why has Piet started to do so much on my allotment?");
}
