//! The human study in files: a sheet for each rater, as CSV or as Label Studio tasks, and the answers that
//! come back in them. A sheet has a row for each question.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::items::{Passage, Question};
use super::ledger::{Assignment, Ledger, now};
use crate::error::{Error, Result};
use crate::paths::replace;
use crate::social::{HumanTask, PASS};
use crate::store::Answer;
use crate::study::{Run, TwinSet};
use crate::table;
use crate::user_file::UserFile;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Csv,
    LabelStudio,
}

struct Row {
    /// The assignment's key, and the question's number.
    item: String,
    instructions: String,
    text: String,
    /// With its numbered options.
    question: String,
    options: usize,
}

/// Deals items to `names`, or else to as many raters as it takes, and writes what each has yet to answer.
/// Gives the files, with their rows.
pub fn export(ledger: &mut Ledger, names: &[String], kind: Kind, folder: &Path) -> Result<Vec<(PathBuf, usize)>> {
    // A sheet that is there may hold answers.
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::in_file(folder, "this is not an empty folder")
            .help("--out names a new folder, for each rater's sheet"));
    }
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::writing(folder, error).help("choose another folder for --out"))?;
    let mut raters = names.iter().map(|name| ledger.enrol(name)).collect::<Result<Vec<_>>>()?;
    raters.sort_unstable();
    raters.dedup();
    ledger.deal(&raters, now())?;
    while names.is_empty() {
        let name = format!("rater-{}", raters.len() + 1);
        let is_new = ledger.raters.iter().all(|rater| rater.name != name);
        let rater = ledger.enrol(&name)?;
        raters.push(rater);
        if ledger.deal(&[rater], now())? == 0 && (is_new || ledger.raters[rater].assignments.is_empty()) {
            break;
        }
    }
    let path = |rater: usize| {
        folder.join(format!("{}.{}", ledger.raters[rater].name, if kind == Kind::Csv { "csv" } else { "json" }))
    };
    let sheets: Vec<_> = raters
        .into_iter()
        .map(|rater| (path(rater), rows(ledger, rater)))
        .filter(|(_, rows)| !rows.is_empty())
        .collect();
    if kind == Kind::LabelStudio {
        replace(&folder.join("config.xml"), |out| out.write_all(include_bytes!("label-studio.xml")))?;
    }
    sheets
        .into_iter()
        .map(|(path, rows)| replace(&path, |out| write(&rows, kind, out)).map(|()| (path, rows.len())))
        .collect()
}

fn rows(ledger: &Ledger, rater: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    let exported = ledger.raters[rater].assignments.iter().filter(|assignment| assignment.is_exported);
    for (_, Assignment { key, task, answers, .. }, steps) in
        exported.filter_map(|assignment| ledger.find(&assignment.key))
    {
        let passages: Vec<_> =
            steps[0].passages.iter().map(|Passage { title, text }| format!("{title}:\n{text}")).collect();
        for (number, question) in
            (1..).zip(&steps[0].questions).filter(|(_, question)| !answers.contains_key(&question.name))
        {
            let options: String =
                (1..).zip(question.shown(key)).map(|(number, text)| format!("\n{number}. {text}")).collect();
            rows.push(Row {
                item: format!("{key}-{number}"),
                instructions: ledger.brief(*task).instructions.clone(),
                text: passages.join("\n\n"),
                question: format!("{}{options}", question.text),
                options: question.options.len(),
            });
        }
    }
    rows
}

fn write(rows: &[Row], kind: Kind, out: &mut dyn Write) -> std::io::Result<()> {
    if kind == Kind::Csv {
        let cells = |row: &Row| {
            let instructions = format!("{} Write the option's number under `answer`.", row.instructions);
            [row.item.clone(), instructions, row.text.clone(), row.question.clone(), String::new()]
        };
        return table::write(out, ["item", "instructions", "text", "question", "answer"], rows.iter().map(cells));
    }
    let task = |Row { item, instructions, text, question, options }: &Row| {
        // Bare numbers, because Label Studio reads `$` in an option as a variable.
        let options: Vec<_> = (1..=*options).map(|number| json!({"value": number.to_string()})).collect();
        json!({"data": {"item": item, "instructions": instructions, "text": text, "question": question, "options": options}})
    };
    writeln!(out, "{:#}", rows.iter().map(task).collect::<Value>())
}

#[derive(Debug, Default, PartialEq)]
pub struct Imported {
    pub new: usize,
    /// Stored by an earlier import.
    pub known: usize,
    pub blank: usize,
}

/// A row that came back.
struct Filled {
    /// As an error names it.
    place: String,
    item: String,
    answer: Option<String>,
}

/// Stores all the answers in `files` or, if one is wrong, none.
pub fn import(ledger: &mut Ledger, files: &[UserFile]) -> Result<Imported> {
    let (mut counts, mut chosen, mut answers) = (Imported::default(), HashMap::new(), Vec::new());
    for file in files {
        let rows = if file.text.trim_start().starts_with('[') { label_studio(file) } else { spreadsheet(file) };
        for Filled { place, item, answer } in
            rows.map_err(|error| error.or_help("import the sheets of `hearsay annotate export`"))?
        {
            let refuse = |cause: String, help| {
                Error::input(format!("{place}: {cause}")).help(format!("{help}; nothing was imported"))
            };
            let (assignment, question) = asked(ledger, &item).ok_or_else(|| {
                refuse(format!("this run has exported no item `{item}`"), "check that the sheet is this run's")
            })?;
            let Some(answer) = answer else {
                counts.blank += 1;
                continue;
            };
            let shown = question.shown(&assignment.key);
            let by_number =
                answer.trim_end_matches(".0").parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            let at = by_number.or_else(|| shown.iter().position(|option| option.eq_ignore_ascii_case(&answer)));
            let choice = at.and_then(|at| question.order(&assignment.key).get(at).copied()).ok_or_else(|| {
                refuse(
                    format!("the answer `{answer}` is not a number from 1 to {}", shown.len()),
                    "correct it, or leave it blank",
                )
            })?;
            match chosen
                .insert(item.clone(), choice)
                .or(assignment.answers.get(&question.name).map(|stored| stored.choice))
            {
                None => {
                    answers.push((assignment.key.clone(), question.name.clone(), Answer { choice, answered_at: now() }))
                }
                Some(earlier) if earlier == choice => counts.known += 1,
                Some(_) => {
                    return Err(refuse(
                        format!("`{item}` already has another answer"),
                        "a sheet is for one rater, whose first answer stands",
                    ));
                }
            }
        }
    }
    counts.new = answers.len();
    ledger.record(answers).map(|()| counts)
}

fn asked<'a>(ledger: &'a Ledger, item: &str) -> Option<(&'a Assignment, &'a Question)> {
    let (key, number) = item.split_once('-')?;
    let (_, assignment, steps) = ledger.find(key).filter(|(_, assignment, _)| assignment.is_exported)?;
    Some((assignment, steps[0].questions.get(number.parse::<usize>().ok()?.checked_sub(1)?)?))
}

fn spreadsheet(file: &UserFile) -> Result<Vec<Filled>> {
    let filled = |row: table::Row| match row.fields.contains_key("answer") {
        true => Ok(Filled {
            place: format!("{}:{}", file.name, row.line),
            item: row.text("item").unwrap_or_default(),
            answer: row.text("answer"),
        }),
        false => Err(file.error_on(row.line, "there is no column `answer`")),
    };
    table::read(file, "item")?.into_iter().map(filled).collect()
}

/// Its exports JSON and JSON-MIN.
fn label_studio(file: &UserFile) -> Result<Vec<Filled>> {
    let tasks: Vec<Value> = serde_json::from_str(&file.text).map_err(|error| file.error_on(error.line(), error))?;
    let mut rows = Vec::new();
    for (number, task) in (1..).zip(&tasks) {
        let annotations =
            task["annotations"].as_array().into_iter().flatten().filter(|own| own["was_cancelled"] != true);
        let results =
            annotations.filter_map(|own| own["result"].as_array()).flatten().filter(|own| own["from_name"] == "answer");
        let choices = results.filter_map(|result| result["value"]["choices"].as_array()).flatten();
        let mut answers: Vec<_> = choices.chain([&task["answer"]]).filter_map(table::text_of).map(Some).collect();
        answers.resize(answers.len().max(1), None);
        let item = table::text_of(&task.get("data").unwrap_or(task)["item"]).unwrap_or_default();
        let place = format!("{}, task {number}", file.name);
        rows.extend(answers.into_iter().map(|answer| Filled { place: place.clone(), item: item.clone(), answer }));
    }
    Ok(rows)
}

pub const ANSWER_COLUMNS: [&str; 7] = ["rater", "task", "episode", "question", "answer", "right", "seconds"];

/// Every answer of every rater, for an analysis of one's own.
pub fn answers(run: &Run) -> Result<Vec<[String; ANSWER_COLUMNS.len()]>> {
    let sets = run.twin_sets(&run.plan()?)?;
    let cases: HashMap<_, _> = sets.iter().flat_map(TwinSet::cases).map(|case| (case.id.clone(), case)).collect();
    let mut rows = Vec::new();
    for Assignment { rater, task, episode, answers, is_exported, assigned_at, .. } in run.annotations()? {
        for (question, Answer { choice, answered_at }) in answers {
            let guessed = cases.get(&episode).filter(|_| HumanTask::GUESSES.contains(&task));
            let (answer, right) =
                match guessed.and_then(|case| Some((case, case.scenario.question.motives.get(choice)?))) {
                    Some((case, motive)) => (motive.id.clone(), (motive == case.motive()).to_string()),
                    None if task == HumanTask::Attention => (String::new(), (choice == PASS).to_string()),
                    None => (if choice == PASS { "yes" } else { "no" }.into(), String::new()),
                };
            let seconds = if is_exported { String::new() } else { (answered_at - assigned_at).max(0).to_string() };
            rows.push([rater.clone(), task.to_string(), episode.clone(), question, answer, right, seconds]);
        }
    }
    Ok(rows)
}
