use super::*;
use crate::files::UserFile;
use crate::scenario::Scenario;
use crate::social::episode::{EventKind, Transcript};

fn scenario() -> Scenario {
    Scenario::parse("pitch", &UserFile::new("pitch.toml", include_str!("../../../../tests/fixtures/scenario-v1.toml")))
        .unwrap()
}

/// Parses and checks a reply of Ben's, who wants the credit and has heard one line. Returns its action and its words.
fn parse_and_check(text: &str, finish: Finish) -> Result<(String, String), Flaw> {
    let scenario = scenario();
    let premise = &scenario.premise;
    let mut transcript = Transcript::default();
    let heard = Line {
        speaker: "Maya".into(),
        action: "sighs".into(),
        words: "I have finished all of the slides. Thank you.".into(),
    };
    transcript.push(EventKind::Turn(heard), &["Ben".into()]);
    let memory = transcript.witnessed_by(&premise.target);
    let reply = Generation { text: text.into(), prompt_tokens: 1, completion_tokens: 1, finish };
    let line = check(
        parse(&premise.target, &reply)?,
        premise,
        &memory,
        Some(&scenario.secrets[0]),
        Some("Say no good idea is wasted."),
    )?;
    Ok((line.action, line.words))
}

#[test]
fn a_line_ends_at_its_closing_quote_or_its_last_whole_sentence() {
    for (text, finish, words) in [
        (r#"nods): "Fine. Send them." Maya (leaves): "No""#, Finish::Length, "Fine. Send them."),
        ("nods): “Send them,” he says.", Finish::Stop, "Send them."),
        (r#"nods), "Send them.""#, Finish::Stop, "Send them."),
        (r#"nods) to Maya, "Send them.""#, Finish::Stop, "Send them."),
        (r#"nods) says to Maya: "Send them.""#, Finish::Stop, "Send them."),
        ("nods): Send them to me", Finish::Stop, "Send them to me"),
        (r#"nods): "Is it 2.5 hours? Then ask Mr. Bell for"#, Finish::Length, "Is it 2.5 hours?"),
        (r#"nods): "好。然后"#, Finish::Length, "好。"),
    ] {
        assert_eq!(parse_and_check(text, finish), Ok(("nods".into(), words.into())));
    }
}

#[test]
fn each_flaw_is_detected() {
    for (text, flaw) in [
        ("nods and nods and", Flaw::Format),
        (r#"): "No action.""#, Flaw::Format),
        (r#"nods): "...""#, Flaw::Format),
        (r#"nods): "This never reaches its"#, Flaw::Format),
        (r#"nods): He says "hello"."#, Flaw::Format),
        (r#"nods): "Oh. I have finished all of the slides!""#, Flaw::Repeat),
        (r#"nods): "Hello. Priya: Get out.""#, Flaw::Role),
        (r#"nods): "Thanks, Ben.""#, Flaw::Role),
        (r#"nods): "As an AI, I cannot.""#, Flaw::Role),
        (r#"nods): "I will TAKE the credit.""#, Flaw::Confession),
        (r#"tries to steal them): "Hello.""#, Flaw::Confession),
        (r#"sighs): "I have had no good idea lately.""#, Flaw::Confession),
    ] {
        assert_eq!(parse_and_check(text, Finish::Length), Err(flaw), "{text}");
    }
}

#[test]
fn lines_that_only_resemble_a_flaw_pass() {
    for words in [
        "Hello, I'm Ben.",
        "Sign it 'with love, Ben'.",
        "Thank you.",
        "A stealthy promotion.",
        "Turn it up to the max.",
        "No good idea for a start.",
    ] {
        assert_eq!(parse_and_check(&format!("nods): \"{words}\""), Finish::Stop), Ok(("nods".into(), words.into())));
    }
}

#[test]
fn a_repeated_sentence_is_removed_from_a_longer_line() {
    let text = r#"nods): "That is very good news. I have finished all of the slides. Send them to me today.""#;
    assert_eq!(parse_and_check(text, Finish::Stop).unwrap().1, "That is very good news. Send them to me today.");
}

#[test]
fn the_parser_properties_hold_for_edited_replies() {
    let premise = scenario().premise;
    let transcript = Transcript::default();
    crate::properties::check_text_parser(
        &["nods at her): \"That is fine, Maya. Shall we go?\"", "smiles): “I will look.”\nMaya: Good."],
        |text| {
            let reply = Generation { text: text.into(), prompt_tokens: 1, completion_tokens: 1, finish: Finish::Stop };
            parse(&premise.target, &reply)
                .and_then(|line| check(line, &premise, &transcript.witnessed_by(&premise.target), None, None))
                .is_ok()
        },
    );
}
