//! Tests the ways in which a case may be written, and the ambiguous ones that are refused.

use clap::ValueEnum;
use serde_json::{Value, json};

use super::*;

/// Each of `flags` is a mapping, a numbering, or a column to ignore after a `-`.
fn cases(text: &str, flags: &[&str]) -> Result<Vec<Record>> {
    let mappings: Vec<_> = flags.iter().filter_map(|flag| flag.parse().ok()).collect();
    let ignored: Vec<_> = flags.iter().filter_map(|flag| flag.strip_prefix('-').map(String::from)).collect();
    let numbering = flags.iter().find_map(|flag| Numbering::from_str(flag, false).ok());
    let layout = Layout { mappings: &mappings, ignored: &ignored, numbering, sheet: None };
    read(&UserFile::new("f", text), &Selection { layout, ..Selection::default() }, &mut Vec::new())?
        .map(|case| Ok(case?.1))
        .collect()
}

#[track_caller]
fn first_case(text: &str, flags: &[&str]) -> Record {
    cases(text, flags).unwrap_or_else(|error| panic!("{text}: {error}")).remove(0)
}

#[track_caller]
fn refusal(text: &str, flags: &[&str]) -> String {
    let error = cases(text, flags).err().unwrap_or_else(|| panic!("accepted: {text}"));
    format!("{error}\n{}", error.help.as_ref().unwrap())
}

fn json_case(account: Value, options: Value, answer: Value) -> String {
    json!({"account": account, "options": options, "answer": answer}).to_string()
}

#[test]
fn an_empty_file_is_refused_as_empty() {
    for text in ["", "\n \n"] {
        let message = refusal(text, &[]);
        assert!(message.contains("f:1: the file is empty"), "{message}");
    }
}

#[test]
fn every_way_to_write_a_case_gives_the_same_one() {
    for (text, flags) in [
        ("account,options,answer\nHe left.,Shy | Bored,2", &[][..]),
        ("Account;Option B;Option A;Option C;Answer\nHe left.;Bored;Shy;;b", &[]),
        ("account,options,answer\nHe left.,\"[\"\"Shy\"\", \"\"Bored\"\"]\",bored", &[]),
        (",account,options,answer\n0,He left.,\"['Shy', 'Bored']\",B", &[]),
        ("account,option_1,option_2,answer\nHe left.,Shy,Bored,2.0", &[]),
        ("account,option_0,option_1,answer\nHe left.,Shy,Bored,1", &[]),
        ("account,option_1,option_2,answer\nHe left.,Shy,Bored,1", &["0"]),
        ("Account:,Option(s),Answer (letter),notes\nHe left.,Shy|Bored,B,x", &[]),
        ("account,options,option_a,option_b,answer\nHe left.,Shy|Bored,Shy,Bored,B", &[]),
        ("Story:\tx\ty\tlabel\nHe left.\tShy\tBored\tB", &["account=story", "options=x,y", "answer=Label"]),
        (r#"{"account": "He left.", "choices": ["Shy", "Bored"], "answer": 1}"#, &["options=choices", "0"]),
    ] {
        let case = first_case(text, flags);
        assert_eq!((&*case.text, &*case.options.join("|"), case.answer), ("He left.", "Shy|Bored", Some(1)), "{text}");
    }
}

#[test]
fn options_of_any_shape_lose_their_labels_and_keep_their_answer() {
    for (options, answer) in [
        (json!([{"label": "A", "text": "Shy"}, {"label": "B", "text": "Bored"}]), json!("B")),
        (json!([{"label": "B", "text": "Shy"}, {"label": "A", "text": "Bored"}]), json!("A")),
        (json!([{"id": 1, "text": "Shy"}, {"id": 2, "text": "Bored"}]), json!(2)),
        (json!([{"key": "a", "value": "Shy"}, {"key": "b", "value": "Bored"}]), json!(["B"])),
        (json!([{"A": "Shy"}, {"B": "Bored"}]), json!("(B)")),
        (json!({"A": "Shy", "B": "Bored", "C": null}), json!("B)")),
        (json!({"text": ["Shy", "Bored"], "label": ["0", "1"]}), json!("1")),
        (json!(["A. Shy", "B. Bored"]), json!("B. Bored")),
        (json!("(a) Shy\n(b) Bored"), json!("Option B")),
        (json!("1) Shy|2) Bored"), json!("2")),
        (json!("['Shy'\n \"Bored\"]"), json!("bored.")),
        (json!("('Shy', 'Bored')"), json!("b.")),
        (json!("{'text': array(['Shy', 'Bored'], dtype=object), 'label': array(['A', 'B'], dtype='<U1')}"), json!("B")),
    ] {
        let text = json_case(json!("He left."), options, answer);
        let case = first_case(&text, &[]);
        assert_eq!((&*case.options.join("|"), case.answer), ("Shy|Bored", Some(1)), "{text}");
    }
    let escaped = json_case(json!("x"), json!(r#"["It's, a", 'say \'b\'\n\xe9', '1.5']"#), json!("A"));
    assert_eq!(first_case(&escaped, &[]).options, ["It's, a", "say 'b'\né", "1.5"]);
}

#[test]
fn a_chat_is_shown_as_its_words() {
    let transcript = "User: He left.\n\nAssistant: When?\n\nUser: At six.";
    let chat = |role: &str, content: &str, speakers: [&str; 2]| -> Value {
        let turns = speakers.into_iter().cycle().zip(["He left.", "When?", "At six."]);
        turns.map(|(speaker, words)| json!({role: speaker, content: words})).collect()
    };
    for (account, shown) in [
        (json!([{"role": "user", "content": "He left."}]), "He left."),
        (json!([{"role": "user", "content": [{"type": "text", "text": "He left."}]}]), "He left."),
        (json!("[{'role': 'user', 'content': 'He left.'}]"), "He left."),
        (chat("role", "content", ["user", "assistant"]), transcript),
        (json!({"conversations": chat("from", "value", ["human", "gpt"])}), transcript),
        (json!(["He left.", "He ran."]), "He left.\n\nHe ran."),
        (json!("[Monday] He left. [sic]"), "[Monday] He left. [sic]"),
    ] {
        assert_eq!(first_case(&json_case(account, json!("x|y"), json!("A")), &[]).text, shown);
    }
}

#[test]
fn a_shape_that_cannot_be_read_is_refused_and_not_shown_as_json() {
    let image = json!([{"role": "user", "content": [{"type": "image_url", "image_url": "x"}]}]);
    for (account, options, cause) in [
        (image, json!("x|y"), "a part that is not text"),
        (json!({"who": "Bo", "did": "left"}), json!("x|y"), "an object with no `content`"),
        (json!({"text": "He left.", "before": "We argued."}), json!("x|y"), "not a message"),
        (json!("#REF!"), json!("x|y"), "a formula that failed"),
        (json!("a"), json!([["x"], ["y"]]), "a list or an object where a text belongs"),
        (json!("a"), json!([{"label": "Shy", "value": 1}, {"label": "Bored", "value": 2}]), "no `text`"),
        (json!("a"), json!({"Shy": 0, "Bored": 1}), "not an option"),
        (json!("a"), json!("[Shy, Bored]"), "not a list in JSON or Python"),
    ] {
        let refusal = refusal(&json_case(account, options, json!("A")), &[]);
        assert!(refusal.starts_with("f:1: ") && refusal.contains(cause), "{refusal}");
    }
}

fn numbered(options: &str, answers: &[&str]) -> String {
    answers.iter().fold("account,options,answer".into(), |text, answer| format!("{text}\na,{options},{answer}"))
}

#[test]
fn numbers_count_as_the_whole_file_shows_or_as_the_user_says() {
    for (options, answers, flags, expected) in [
        ("x|y|z", ["1", "2", "0"], &[][..], [1, 2, 0]),
        ("x|y|z", ["1", "2", "3"], &[], [0, 1, 2]),
        ("x|y|z", ["1", "2", "C"], &["1"], [0, 1, 2]),
        ("x|y|z", ["1", "2", "1"], &["0"], [1, 2, 1]),
        ("2|4|6", ["2", "6", "4"], &[], [0, 2, 1]),
        ("3|2|1", ["1", "2", "3"], &["text"], [2, 1, 0]),
    ] {
        let cases = cases(&numbered(options, &answers), flags).unwrap();
        assert_eq!(
            cases.iter().map(|case| case.answer.unwrap()).collect::<Vec<_>>(),
            expected,
            "{options} {answers:?}"
        );
    }
}

#[test]
fn an_answer_is_never_guessed() {
    assert!(refusal("account,option_a,option_c,answer\na,x,y,C", &[]).starts_with("f:2: an option is missing"));
    assert!(refusal(&json_case(json!("a"), json!(["x", "y"]), json!(1)), &[]).contains("--answers-from 1"));
    assert!(refusal(&numbered("x|y", &["0"]), &["1"]).starts_with("f:2: the answer `0` is none of the 2 options"));
    for (options, answers, cause) in [
        ("x|y|z", &["A", "1", "2"][..], "f:3: the answer `1` could be option A or B"),
        ("x|y|z", &["0", "1", "3"], "f:4: the answer `3` does not count as the one on line 2 does"),
        ("x|y", &["3"], "f:2: the answer `3` is none of the 2 options"),
        ("2|1", &["2"], "f:2: the answer `2` could be option A or B"),
        ("B|A", &["A"], "f:2: the answer `A` could be option A or B"),
        ("x|y", &["A. y"], "f:2: the answer `A. y` is none of the 2 options"),
        ("x|y", &[""], "f:2: this case has no `answer`"),
        ("x", &["0"], "f:2: a case needs two options or more"),
    ] {
        let refusal = refusal(&numbered(options, answers), &[]);
        assert!(refusal.starts_with(cause), "{refusal}");
    }
}

#[test]
fn a_column_meant_for_a_field_is_read_or_named() {
    let asked = |heading: &str| format!("account,{heading},options,answer\nHe left.,Why?,x|y,A");
    for heading in ["Question:", "QUESTION ?", "question (optional)", "*Question*"] {
        assert_eq!(first_case(&asked(heading), &[]).question, "Why?");
    }
    for heading in ["questions", "qeustion", "question_text", "the_question", "prompt"] {
        assert!(
            refusal(&asked(heading), &[]).starts_with(&format!("f:2: the column `{heading}` looks like `question`"))
        );
        assert_eq!(first_case(&asked(heading), &[&format!("question={heading}")]).question, "Why?");
        assert_eq!(first_case(&asked(heading), &[&format!("-{heading}")]).question, "");
    }
    for heading in ["notes", "question_id", "difficulty", "explanation", "author", "subcategory"] {
        assert_eq!(first_case(&asked(heading), &[]).question, "");
    }
    assert!(refusal(&asked("twin"), &[]).contains("`twin` looks like `twins`"));
    let correct = r#"{"account": "a", "question": "Why?", "options": "x|y", "answer": "A"}"#;
    assert!(
        refusal(&format!("{correct}\n{}", correct.replace("question", "qestion")), &[]).starts_with("f:2: the column")
    );
    assert!(refusal("account,question (en),question (fr),options,answer\na,b,c,x|y,A", &[]).contains("could both be"));
}

#[test]
fn a_column_meant_for_an_option_is_read_or_named() {
    let third = |heading: &str| format!("account,option_a,option_b,{heading},answer\nHe left.,x,y,z,A");
    for heading in ["option c (optional)", "Option C:", "Option (C)", "optionC"] {
        assert_eq!(first_case(&third(heading), &[]).options, ["x", "y", "z"]);
    }
    for heading in ["opton_c", "choice_c", "choice3", "option_c_text", "third_option", "c"] {
        assert!(refusal(&third(heading), &[]).contains(&format!("`{heading}` looks like an option")));
    }
    for heading in ["option_a_explanation", "correct_option", "option_count", "notes"] {
        assert_eq!(first_case(&third(heading), &[]).options, ["x", "y"]);
    }
    assert!(refusal(&third(""), &[]).contains("has no name"));
    assert!(refusal("account,options,option_a,option_b,answer\na,x|y,x,z,A", &[]).contains("different options"));
}
