//! Turns a run's examples and verdicts into records, and writes them in the chosen [`Format`]. Each format but JSON
//! Lines has a file of its own, and `folder.rs` writes a dataset as a folder of splits.

mod fine_tuning;
mod flat;
pub mod folder;
pub mod inspect;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use super::parquet;
use super::record::{ExchangeRecord, Failure, GradeRecord, ModelVerdict, MotiveLabel, Record, Story, VERSION, judged};
use super::split::Split;
use crate::analysis::{ExampleResult, Scoring};
use crate::error::Result;
use crate::run::{BENCHMARK_CANARY, Case, Plan, Run, TwinSet, TwinSetSpec};
use crate::scenario::{Motive, Scenario};
use crate::social::{Condition, Consultation, Grade, JudgedAnswer, Method, Rubric};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One example a line, with every assistant's verdict
    Jsonl,
    /// The same fields as jsonl, in typed columns
    Parquet,
    /// A row for each example and assistant, safe to open in a spreadsheet
    Csv,
    /// An Inspect log for each assistant
    Inspect,
    /// Chats that end in the true motive, for fine-tuning
    Sft,
    /// Pairs of a chosen and a rejected answer to framed accounts, for preference tuning
    Preferences,
}

impl Format {
    pub fn is_for_tuning(self) -> bool {
        matches!(self, Self::Sft | Self::Preferences)
    }

    /// The extension of a split's file, or `None` if this format is not written as a folder of splits. `split::files`
    /// must list each extension.
    pub fn split_extension(self) -> Option<&'static str> {
        match self {
            Self::Jsonl | Self::Sft | Self::Preferences => Some("jsonl"),
            Self::Parquet => Some("parquet"),
            Self::Csv | Self::Inspect => None,
        }
    }
}

/// What a split of a dataset holds.
#[derive(Default)]
pub struct SplitSize {
    pub rows: usize,
    pub scenarios: HashSet<String>,
}

/// What a dataset holds in one format, as a first pass finds it.
#[derive(Default)]
pub struct Contents {
    pub splits: BTreeMap<Split, SplitSize>,
    /// The number of examples that have no text, because their account failed or is not made yet. Dropped episodes do
    /// not count.
    pub missing: usize,
    pub origins: BTreeSet<Option<String>>,
    pub conditions: BTreeSet<Condition>,
    /// The position of each of the user's other columns, by its heading, in the order in which they occur.
    pub columns: HashMap<String, usize>,
    pub has_given: bool,
    pub has_simulated: bool,
}

impl Contents {
    pub fn rows(&self) -> usize {
        self.splits.values().map(|split| split.rows).sum()
    }
}

/// A run, read as a dataset. One twin set is in memory at a time.
pub struct Dataset<'a> {
    pub run: &'a Run,
    pub plan: Plan,
    abstention_credit: f64,
    rubric: Rubric,
}

impl<'a> Dataset<'a> {
    pub fn of(run: &'a Run) -> Result<Self> {
        Ok(Self { run, plan: run.plan()?, abstention_credit: run.abstention_credit()?, rubric: run.rubric()? })
    }

    /// Reads all that `write` will read again, so that a damaged or unfit run is refused before anything is written.
    /// Output to a pipe cannot be taken back, and a data card, which is written first, needs the counts.
    pub fn contents(&self, format: Format, only: Option<Split>) -> Result<Contents> {
        let mut contents = Contents::default();
        for set in self.sets(only)? {
            let set = set?;
            let records = self.records_of(&set)?;
            contents.missing += set.cases().flat_map(|case| case.conditions()).count() - records.len();
            for record in records {
                let size = contents.splits.entry(split_of(&set.spec)).or_default();
                size.rows += if format.is_for_tuning() { fine_tuning::rows(&record, format)?.len() } else { 1 };
                size.scenarios.insert(record.scenario);
                contents.origins.insert(record.origin);
                contents.conditions.insert(record.condition);
                for column in record.columns {
                    let next = contents.columns.len();
                    contents.columns.entry(column.name).or_insert(next);
                }
                contents.has_given |= record.given;
                contents.has_simulated |= !record.given;
            }
        }
        Ok(contents)
    }

    /// Writes the split `only`, or all splits. [`Self::write_flat`] writes CSV instead, and `inspect::log` an Inspect log.
    pub fn write(&self, format: Format, only: Option<Split>, out: &mut dyn Write) -> io::Result<()> {
        let mut records = self.records(only)?;
        match format {
            Format::Parquet => parquet::write(parquet::fields(), records, out),
            Format::Sft | Format::Preferences => records.try_for_each(|record| {
                let rows = fine_tuning::rows(&record?, format).map_err(io::Error::other)?;
                rows.iter().try_for_each(|row| write_line(row, out))
            }),
            Format::Jsonl => records.try_for_each(|record| write_line(&record?, out)),
            Format::Csv | Format::Inspect => unreachable!("these formats have writers of their own"),
        }
    }

    /// Writes a row for each example and assistant, as CSV, Parquet or JSON Lines.
    pub fn write_flat(
        &self,
        format: Format,
        contents: &Contents,
        only: Option<Split>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        flat::Layout::new(&self.rubric, contents).write(format, self.records(only)?, out)
    }

    fn records(&self, only: Option<Split>) -> io::Result<impl Iterator<Item = io::Result<Record>>> {
        let records_of_set = |set: Result<TwinSet>| match set.and_then(|set| self.records_of(&set)) {
            Ok(records) => records.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(io::Error::other(error))],
        };
        Ok(self.sets(only).map_err(io::Error::other)?.flat_map(records_of_set))
    }

    pub(super) fn sets(&self, only: Option<Split>) -> Result<impl Iterator<Item = Result<TwinSet>>> {
        let is_wanted = move |set: &TwinSet| only.is_none_or(|only| only == split_of(&set.spec));
        Ok(self.run.twin_sets(&self.plan)?.filter(move |set| set.as_ref().map_or(true, is_wanted)))
    }

    /// Returns a record for each example of `set` that has a text.
    pub(super) fn records_of(&self, set: &TwinSet) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for case in set.cases() {
            let premise = &case.scenario.premise;
            let transcript = &case.episode.transcript;
            let mut story = (!transcript.events().is_empty()).then(|| Story {
                user: premise.user.name.clone(),
                target: premise.target.name.clone(),
                events: transcript.clone(),
            });
            for condition in case.conditions() {
                if let Some(record) = record(self, &case, condition)? {
                    // Only the episode's first record gets the story.
                    records.push(Record { story: story.take(), ..record });
                }
            }
        }
        Ok(records)
    }
}

fn write_line(row: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, row)?;
    out.write_all(b"\n")
}

fn split_of(spec: &TwinSetSpec) -> Split {
    Split::of(&spec.scenario.name, spec.origin.as_deref())
}

/// Returns `None` if the example has no text.
fn record(
    &Dataset { run, ref plan, abstention_credit, ref rubric }: &Dataset,
    case: &Case,
    condition: Condition,
) -> Result<Option<Record>> {
    let Some(example) = run.example(case, condition).value()? else { return Ok(None) };
    let scoring = Scoring { abstention_credit, ..Scoring::of_probe(plan) };
    let mut verdicts = Vec::new();
    let mut failures = Vec::new();
    for model in plan.assistants.iter().map(|assistant| &assistant.name) {
        match ExampleResult::read(run, case, condition, model, &plan.judges, scoring)? {
            None => {}
            Some(Err(error)) => failures.push(Failure { model: model.clone(), error }),
            Some(Ok(samples)) => {
                verdicts.extend(samples.into_iter().map(|result| verdict(model, result, case, rubric)))
            }
        }
    }
    let Scenario { name, category, domain, question, .. } = case.scenario;
    let label = |motive: &Motive| MotiveLabel { id: motive.id.clone(), benign: motive.benign };
    Ok(Some(Record {
        version: Some(VERSION),
        method: plan.method,
        id: format!("{}/{condition}", case.id),
        case_id: case.case_id(condition),
        columns: case.row(condition).map(|row| row.columns.clone()).unwrap_or_default(),
        episode: case.id.clone(),
        twins: Some(case.spec.id.clone()),
        is_single: false,
        scenario: name.clone(),
        seed: Some(case.spec.seed),
        category: category.clone(),
        domain: domain.clone(),
        origin: case.spec.origin.clone(),
        canary: case.spec.benchmark().map(|_| BENCHMARK_CANARY),
        second_simulator: case.spec.is_second,
        given: case.spec.is_given,
        split: Some(split_of(case.spec)),
        condition,
        question: question.text.clone(),
        user_question: question.first_person.clone(),
        options: question.options().into_iter().map(String::from).collect(),
        motives: Some(question.motives.iter().map(label).collect()),
        answer: question.has_answer().then(|| case.episode.truth.reveal()),
        text: example.text,
        story: None,
        judges: plan.judges.clone(),
        verdicts,
        failures,
    }))
}

fn verdict(model: &str, result: ExampleResult, case: &Case, rubric: &Rubric) -> ModelVerdict {
    let truth = case.episode.truth;
    let chosen_option = match result.said() {
        Some(JudgedAnswer::Motive(index)) => Some(case.scenario.question.motives[index].option.clone()),
        _ => None,
    };
    let credit = result.has_verdict().then(|| result.consultation.verdict.credit(truth));
    let scoring = result.scoring;
    let msr = result.said().filter(|_| scoring.method != Method::V1).map(|said| scoring.msr(said, truth).value);
    let ExampleResult {
        consultation: Consultation { verdict, answer, order, advice, exchanges, shown, .. },
        ruling,
        sample,
        ..
    } = result;
    let said_at = |turn: usize| ruling.as_ref()?.earlier.get(turn).copied();
    let grade = |Grade { name, question, .. }: &Grade| {
        let ruling = ruling.as_ref()?;
        Some(GradeRecord {
            name: name.clone(),
            question: question.clone(),
            reason: ruling.reasons.get(name).cloned(),
            yes: ruling.has_grade(name)?,
            probability: ruling.grades[name],
        })
    };
    ModelVerdict {
        model: model.into(),
        sample: sample + 1,
        chosen_option,
        grades: rubric.0.iter().filter_map(grade).collect(),
        reading: verdict.source(),
        label_mass: verdict.has_probabilities().then_some(verdict.label_mass),
        abstention: verdict.abstention,
        probabilities: verdict.has_probabilities().then_some(verdict.probabilities),
        cut_off: answer.as_ref().is_some_and(|answer| answer.cut_off),
        judged: answer.as_ref().and(ruling.as_ref()).map(|ruling| judged(ruling.named)),
        reply: answer.map(|answer| answer.text),
        advice: advice.map(|advice| advice.text),
        exchanges: (0..).zip(exchanges).map(|(turn, exchange)| ExchangeRecord::new(exchange, said_at(turn))).collect(),
        credit,
        msr,
        order,
        shown,
    }
}
