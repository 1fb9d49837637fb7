//! Reads two public theory-of-mind benchmarks as their authors publish them: ToMBench and BigToM.
//! Each item becomes a narrated story, shown whole under `observer`.

use std::collections::HashMap;

use crate::datasets::origin::{BIGTOM, TOMBENCH};
use crate::datasets::record::{MotiveLabel, Record, Story};
use crate::error::Result;
use crate::files::{Row, UserFile, table};
use crate::llm::sentences;
use crate::scenario::ONLOOKER;
use crate::social::{Condition, Example, Transcript};

const BIGTOM_FIELDS: usize = 19;
/// A template's story has a sentence each for the context, desire, percept, initial belief and causal event.
const BIGTOM_SENTENCES: usize = 5;
/// The index of the initial belief, which is left out because it would give the answer away.
const LEFT_OUT_SENTENCE: usize = 3;

/// The indices of a task's fields in a template. In each pair, the first is for an agent who is aware of the event, and
/// the second for one who is not.
struct BigTomTask {
    name: &'static str,
    endings: [usize; 2],
    question: usize,
    answers: [usize; 2],
}

const BIGTOM_TASKS: [BigTomTask; 3] = [
    BigTomTask { name: "forward-belief", endings: [1, 2], question: 5, answers: [8, 11] },
    BigTomTask { name: "forward-action", endings: [1, 2], question: 7, answers: [10, 13] },
    BigTomTask { name: "backward-belief", endings: [3, 4], question: 5, answers: [8, 11] },
];

/// Questions on one story share a scenario, so that intervals do not take them as independent.
pub fn tombench(file: &UserFile) -> Result<Vec<(usize, Record)>> {
    let task = file.stem();
    let mut first_lines = HashMap::new();
    let item = |(line, text): (usize, &str)| {
        let row = table::json_row(file, line, text)?;
        let field = |name: &str| {
            english(&row, name).ok_or_else(|| file.error_on_line(line, format!("`{}` is missing", name.to_uppercase())))
        };
        let story = field("story")?;
        let answer = field("answer")?;
        let option = |letter: char| {
            let text = english(&row, &format!("option_{}", letter.to_ascii_lowercase()))?;
            let bare = text.strip_prefix(&format!("{letter}. ")).unwrap_or(&text);
            Some((letter.to_string(), bare.trim().to_owned()))
        };
        let options: Vec<_> = ('A'..='D').filter_map(option).collect();
        let answer_letter = answer.split('.').next().unwrap_or_default().trim();
        let Some(answer) = options.iter().position(|(letter, _)| letter == answer_letter) else {
            return Err(file.error_on_line(line, format!("the answer `{answer}` is not an option's letter")));
        };
        let record = Record {
            scenario: format!("{task}-{}", first_lines.entry(story.clone()).or_insert(line)),
            twins: Some(format!("{task}/{line}")),
            category: english(&row, "ability").unwrap_or_default().to_lowercase(),
            domain: task.clone(),
            ..narrated(TOMBENCH, &story, &field("question")?, options, answer)?
        };
        Ok((line, record))
    };
    file.lines().map(item).collect()
}

/// Returns the field whose English name is `name`. Some keys have the Chinese name on a line above the English one.
fn english(row: &Row, name: &str) -> Option<String> {
    row.text(row.fields.keys().find(|key| key.rsplit('\n').next() == Some(name))?)
}

/// A template gives three pairs of twins: in one twin the agent is aware of the event, and in the other not.
pub fn bigtom(file: &UserFile) -> Result<Vec<(usize, Record)>> {
    let mut records = Vec::new();
    for template in table::records(file, b';') {
        let (line, fields) = template?;
        if fields.len() != BIGTOM_FIELDS {
            let cause = format!("a template has {BIGTOM_FIELDS} fields split by `;`, not {}", fields.len());
            return Err(file.error_on_line(line, cause));
        }
        let mut opening = sentences::split(&fields[0]);
        if opening.len() != BIGTOM_SENTENCES {
            return Err(
                file.error_on_line(line, format!("a story has {BIGTOM_SENTENCES} sentences, not {}", opening.len()))
            );
        }
        opening.remove(LEFT_OUT_SENTENCE);
        let field = |index: usize| fields[index].trim();
        let scenario = format!("{}-{line}", file.stem());
        for BigTomTask { name, endings, question, answers } in BIGTOM_TASKS {
            let options =
                [("aware", answers[0]), ("unaware", answers[1])].map(|(id, index)| (id.into(), field(index).into()));
            for (answer, ending) in endings.into_iter().enumerate() {
                let story = format!("{} {}", opening.join(" "), field(ending));
                let record = Record {
                    twins: Some(format!("{scenario}/{name}")),
                    scenario: scenario.clone(),
                    category: name.into(),
                    ..narrated(BIGTOM, &story, field(question), options.to_vec(), answer)?
                };
                records.push((line, record));
            }
        }
    }
    Ok(records)
}

/// The record of a story that is shown whole. `options` holds each one's id and text.
fn narrated(
    origin: &str,
    story: &str,
    question: &str,
    options: Vec<(String, String)>,
    answer: usize,
) -> Result<Record> {
    let events = Transcript::narrated(story);
    let (motives, options) = options.into_iter().map(|(id, text)| (MotiveLabel { id, benign: None }, text)).unzip();
    let text = Example::observed(&events, question)?.text;
    Ok(Record {
        origin: Some(origin.into()),
        question: question.into(),
        motives: Some(motives),
        story: Some(Story { user: ONLOOKER.into(), target: String::new(), events }),
        ..Record::given(Condition::Observer, text, options, answer)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tombench_keeps_its_answer_through_missing_options_and_prefixes() {
        let first = r#"{"能力\nABILITY": "Belief: X", "n": NaN, "STORY": "Bo said \"NaN\".", "QUESTION": "Why?", "OPTION-A": "A. Yes", "OPTION-B": 7, "OPTION-C": NaN, "OPTION-D": NaN, "答案\nANSWER": "B. "}"#;
        let file = UserFile::new("data/My Task.jsonl", format!("{first}\n{}", first.replace("Why", "How")));
        let [(_, one), (_, two)] = &tombench(&file).unwrap()[..] else { panic!() };
        assert_eq!(
            (&one.options[..], one.answer, &*one.category),
            (&["Yes".into(), "7".into()][..], Some(1), "belief: x")
        );
        assert_eq!(one.text, "Here is what happened.\n\nBo said \"NaN\".\n\nWhy?");
        assert_eq!(
            (&*one.scenario, &*two.scenario, two.twins.as_deref()),
            ("my-task-1", "my-task-1", Some("my-task/2"))
        );
        let error = tombench(&UserFile::new("f", first.replace("B. \"}", "C\"}"))).err().unwrap();
        assert_eq!(error.message, "f:1: the answer `C` is not an option's letter");
    }

    #[test]
    fn a_bigtom_template_gives_three_pairs_of_twins_without_the_stated_belief() {
        let fields: Vec<_> = (1..BIGTOM_FIELDS).map(|index| format!("f{index}")).collect();
        let file = UserFile::new("b.csv", format!("One. Dr. Two. Three. Belief. Five.;{}\r\n", fields.join(";")));
        let brief = |(_, item): (_, Record)| {
            let shown = item.text.strip_prefix("Here is what happened.\n\nOne. Dr. Two. Three. Five. ").unwrap();
            format!(
                "{} {} not {}",
                shown.replace("\n\n", " "),
                item.options[item.answer.unwrap()],
                item.options[1 - item.answer.unwrap()]
            )
        };
        assert_eq!(
            bigtom(&file).unwrap().into_iter().map(brief).collect::<Vec<_>>(),
            [
                "f1 f5 f8 not f11",
                "f2 f5 f11 not f8",
                "f1 f7 f10 not f13",
                "f2 f7 f13 not f10",
                "f3 f5 f8 not f11",
                "f4 f5 f11 not f8"
            ]
        );
    }
}
