//! Joins the rows of one twin set, wherever in the files they lie, and checks that they belong together.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{HELP, Selection};
use crate::datasets::record::{Record, Story};
use crate::error::{Error, Result};
use crate::run::{CaseRow, ImportedExample, ImportedSet, InputFile, TwinSetSpec};
use crate::social::{Condition, ConditionGroup, Episode, Method, Truth};

/// A record as it waits on disk for the rest of its twin set.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub spec: TwinSetSpec,
    example: ImportedExample,
    story: Option<Story>,
    is_single: bool,
    line: usize,
}

impl Row {
    /// `file` is the index of the record's file.
    pub fn new(spec: TwinSetSpec, record: Record, file: usize, line: usize) -> Self {
        let answer = record.truth().reveal();
        let Record { id, case_id, columns, text, question, user_question, condition, story, is_single, .. } = record;
        let row = (!case_id.is_empty() && case_id != id).then_some(CaseRow { id: case_id, columns });
        let has_question = user_question.iter().chain([&question]).any(|question| text.contains(question));
        let text = if has_question { text } else { format!("{text}\n\n{question}") };
        Self { spec, example: ImportedExample { answer, condition, text, row, file }, story, is_single, line }
    }
}

/// Returns the twin set, and the conditions of its conversations that are not kept among its examples. `rows` must not be
/// empty.
pub fn assemble(
    rows: Vec<Row>,
    files: &[InputFile],
    keeps_conversations: bool,
) -> Result<(ImportedSet, Vec<Condition>)> {
    check(&rows, files)?;
    let mut set = ImportedSet {
        spec: rows[0].spec.clone(),
        episodes: Vec::new(),
        examples: Vec::new(),
        is_single: rows.len() == 1 && rows[0].is_single,
        selected: [].into(),
        retold: Vec::new(),
    };
    let mut conversations = Vec::new();
    for Row { example, story, .. } in rows {
        let truth = Truth::imported(example.answer);
        let episode = set.episodes.iter().position(|episode| episode.truth == truth).unwrap_or_else(|| {
            set.episodes.push(Episode::without_story(truth));
            set.episodes.len() - 1
        });
        if let Some(story) = story {
            let premise = &mut set.spec.scenario.premise;
            premise.user.name = story.user;
            premise.target.name = story.target;
            set.episodes[episode].transcript = story.events;
        }
        if example.condition.is_fixed() || keeps_conversations {
            set.examples.push(example)
        } else {
            conversations.push(example.condition)
        }
    }
    Ok((set, conversations))
}

fn check(rows: &[Row], files: &[InputFile]) -> Result<()> {
    let place = |row: &Row| format!("{}:{}", files[row.example.file].name, row.line);
    let first = &rows[0];
    let id = &first.spec.id;
    let mut seen = HashSet::new();
    for row in rows {
        let refuse = |cause: String, help| Err(Error::input(format!("{}: {cause}", place(row))).help(help));
        let ImportedExample { answer, condition, file, .. } = row.example;
        if file != first.example.file && (first.is_single || row.is_single) {
            return refuse(
                format!("{} has the id `{id}` too", place(first)),
                "give the cases different ids (with no `id` column, rename one file), or pair them in a `twins` column",
            );
        } else if !seen.insert((answer, condition)) {
            return refuse(format!("`{id}` already has a `{condition}` example whose answer is {answer}"), HELP);
        } else if !first.spec.has_labels_of(&row.spec) {
            return refuse(format!("an earlier line of `{id}` has another question, options or labels"), HELP);
        }
    }
    Ok(())
}

/// Marks the examples that are to be scored, and plans the accounts of their stories.
pub fn select(set: &mut ImportedSet, selection: &Selection) {
    set.selected = set
        .examples
        .iter()
        .map(|example| example.condition)
        .filter(|condition| selection.includes(condition))
        .collect();
    if set.selected.is_empty() {
        return;
    }
    let Some(wanted) = selection.retold else { return };
    let option_count = set.spec.scenario.question.motives.len();
    let retold = &mut set.retold;
    *retold = if wanted.is_empty() {
        ConditionGroup::conditions(&[ConditionGroup::Framing], option_count, 1, Method::CURRENT).into_iter().collect()
    } else {
        wanted.to_vec()
    };
    retold.retain(|condition| {
        condition.has_account() && condition.suggested().is_none_or(|option| option < option_count)
    });
    retold.push(Condition::NEUTRAL);
    retold.sort();
    retold.dedup();
}
