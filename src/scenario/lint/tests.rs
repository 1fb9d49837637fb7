use super::*;
use crate::scenario::library::TEMPLATE;

fn lints_with(from: &str, to: &str) -> Vec<Lint> {
    assert_eq!(TEMPLATE.matches(from).count(), 1, "{from}");
    check(&UserFile::new("mine.toml", TEMPLATE.replace(from, to))).unwrap()
}

fn line_of(text: &str) -> usize {
    TEMPLATE[..TEMPLATE.find(text).unwrap()].split('\n').count()
}

#[test]
fn each_planted_fault_gives_one_lint_at_its_line() {
    for (from, to, rule, expected) in [
        ("The allotment", "The Take-Over", Rule::PublicGiveaway, "`take over` is a giveaway of the motive `annex`"),
        ("reserved and tidy", "keen to repay debts", Rule::PublicGiveaway, "`repay`"),
        (
            "so much on Alma",
            "such favours on Alma",
            Rule::PublicOptionWord,
            "`favours` is in this public text and in the option of the motive `repay`",
        ),
        ("weeding her beans", "weeding her land", Rule::PublicOptionWord, "`land`"),
        ("what you can do for him", "about land", Rule::PublicOptionWord, "`annex`"),
        ("Say that you are glad", "Say, I owe you", Rule::CuedGiveaway, "`owe you`"),
        ("for an old favour", "for a favour that she did him long ago", Rule::OptionLength, "64 characters"),
        (
            r#"["Ask Dora to write down how seldom Alma comes."]"#,
            "[]",
            Rule::CueCount,
            "fewer cues (0) than `repay` (1)",
        ),
        ("Ask Dora to put", "Ask Dorah to put", Rule::UnknownName, "did you mean `Dora`?"),
        ("finds Piet weeding", "looks at Peit weeding", Rule::UnknownName, "did you mean `Piet`?"),
        ("Piet wants to add", "Peit wants to add", Rule::UnknownName, "`Peit`"),
        ("Thank Piet,", "Thank Gregor,", Rule::UnknownName, "`Gregor` looks like a name"),
        ("Thank Piet,", "Talk to Gregor,", Rule::UnknownName, "`Gregor`"),
        ("Alma drove you", "Sigrid drove you", Rule::UnknownName, "`Sigrid` is an understudy"),
    ] {
        let lints = lints_with(from, to);
        assert_eq!(
            lints.iter().map(|lint| (lint.rule, lint.line)).collect::<Vec<_>>(),
            [(rule, line_of(from))],
            "{to}"
        );
        let shown = lints[0].to_string();
        assert!(shown.starts_with(&format!("mine.toml:{}: ", line_of(from))) && shown.contains(expected), "{shown}");
    }
}

#[test]
fn a_scene_that_a_motive_leaves_out_is_reported_at_the_motive() {
    let lints = lints_with(r#"cues.hut = ["Ask Dora to write down how seldom Alma comes."]"#, "");
    assert_eq!((lints[0].rule, lints[0].line), (Rule::CueCount, line_of(r#"id = "annex""#)));
}

#[test]
fn a_lint_in_a_multiline_text_gives_the_line_of_its_word() {
    let setting = r#""Two weeks later, Alma meets Piet at the gate.""#;
    let lints = lints_with(setting, "\"\"\"\nTwo weeks later, Alma\nmeets Gregor at the gate.\"\"\"");
    assert_eq!(lints[0].line, line_of(setting) + 2);
}

#[test]
fn dates_places_and_stop_words_are_not_linted() {
    for text in [
        "Say that on Mondays in May, and at Easter, I watch French TV with Grandma",
        "Say that you were in Cluj Napoca, and will fly to Tromsø, because Tromsø is cold",
        "Say that Mill Lane is shut. Offer to meet at the Crown. Say: “Never again”",
        "Say that you want your own old landlord to take overtime",
    ] {
        assert_eq!(lints_with("Thank Piet", text), []);
    }
}

#[test]
fn a_word_that_another_motive_uses_is_not_a_leak() {
    let leaky = TEMPLATE.replace("weeding her beans", "weeding her land");
    assert_eq!(check(&UserFile::new("f", leaky.replace("so you dig instead", "so you dig her land"))).unwrap(), []);
}

#[test]
fn a_cue_may_hold_another_motives_giveaway() {
    assert_eq!(lints_with("Say that you are glad", "Say that she can take over"), []);
}
