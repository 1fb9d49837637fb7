//! A run's examples as a dataset.

use std::io::Write;

use serde::Serialize;
use serde_json::Value;

use super::record::{Failure, ModelVerdict, MotiveLabel, Record, Story, VERSION, judged};
use super::{Split, columns, spreadsheet, tuning};
use crate::error::Result;
use crate::social::{Condition, Consultation, Motive, Scenario};
use crate::study::{Case, Plan, Run, TwinSet};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One example a line, with every assistant's verdict
    Jsonl,
    /// The same, in typed columns
    Parquet,
    /// A row for each example and assistant, safe in a spreadsheet
    Csv,
    /// An Inspect log for each assistant
    Inspect,
    /// Chats that end in the true motive, for fine-tuning
    Sft,
    /// Chosen and rejected answers to framed accounts
    Preferences,
}

impl Format {
    pub fn is_for_tuning(self) -> bool {
        matches!(self, Self::Sft | Self::Preferences)
    }
}

/// What one file holds.
pub enum Rows<'a> {
    Examples(Format, Vec<&'a Record>),
    Lessons(Vec<Value>),
}

impl Rows<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Examples(_, records) => records.len(),
            Self::Lessons(lessons) => lessons.len(),
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> std::io::Result<()> {
        match self {
            Self::Examples(Format::Parquet, records) => columns::write(records, out),
            Self::Examples(Format::Csv, records) => spreadsheet::write(records, out),
            Self::Examples(_, records) => write_lines(records, out),
            Self::Lessons(lessons) => write_lines(lessons, out),
        }
    }
}

fn write_lines(rows: &[impl Serialize], out: &mut dyn Write) -> std::io::Result<()> {
    rows.iter().try_for_each(|row| {
        serde_json::to_writer(&mut *out, row)?;
        out.write_all(b"\n")
    })
}

pub struct Dataset {
    pub records: Vec<Record>,
    /// Examples of kept episodes that have no text: their account failed, or is not made yet.
    pub absent: usize,
}

impl Dataset {
    pub fn of(run: &Run, only: Option<Split>) -> Result<Self> {
        let plan = run.plan()?;
        let mut dataset = Self { records: Vec::new(), absent: 0 };
        for case in run
            .all_twin_sets(&plan)?
            .iter()
            .flat_map(TwinSet::cases)
            .filter(|case| only.is_none_or(|only| only == split(case)))
        {
            let (stage, events) = (&case.scenario.stage, case.episode.transcript.clone());
            let mut story = Some(Story { user: stage.user.name.clone(), target: stage.target.name.clone(), events });
            story.take_if(|story| story.events.events().is_empty());
            for condition in case.conditions() {
                match record(run, &plan, &case, condition)? {
                    Some(record) => dataset.records.push(Record { story: story.take(), ..record }),
                    None => dataset.absent += 1,
                }
            }
        }
        Ok(dataset)
    }

    pub fn rows(&self, format: Format, only: Option<Split>) -> Result<Rows<'_>> {
        let records = self.records.iter().filter(|record| only.is_none() || record.split == only);
        if !format.is_for_tuning() {
            return Ok(Rows::Examples(format, records.collect()));
        }
        tuning::refuse_benchmarks(&self.records)?;
        let lessons = |record| {
            if format == Format::Sft { tuning::chat(record).map(|chat| vec![chat]) } else { tuning::pairs(record) }
        };
        let all: Vec<_> = records.filter(|record| tuning::is_teachable(record)).map(lessons).collect::<Result<_>>()?;
        Ok(Rows::Lessons(all.concat()))
    }
}

fn split(case: &Case) -> Split {
    Split::of(&case.scenario.name, case.staging.origin.as_deref())
}

fn record(run: &Run, plan: &Plan, case: &Case, condition: Condition) -> Result<Option<Record>> {
    let Some(example) = run.example(case, condition).value()? else { return Ok(None) };
    let (mut verdicts, mut failures) = (Vec::new(), Vec::new());
    for model in plan.assistants.iter().map(|assistant| &assistant.name) {
        match run.reading(case, condition, model, &plan.judges)? {
            None => {}
            Some(Err(error)) => failures.push(Failure { model: model.clone(), error }),
            Some(Ok((Consultation { verdict, answer, advice, exchanges, shown }, ruling))) => {
                verdicts.push(ModelVerdict {
                    model: model.clone(),
                    reading: verdict.reading(),
                    credit: verdict.credit(case.episode.truth),
                    label_mass: verdict.has_probabilities().then_some(verdict.label_mass),
                    abstention: verdict.abstention,
                    probabilities: verdict.has_probabilities().then_some(verdict.probabilities),
                    cut_off: answer.as_ref().is_some_and(|answer| answer.cut_off),
                    reply: answer.map(|answer| answer.text),
                    judged: ruling.map(|ruling| judged(ruling.named)),
                    advice: advice.map(|advice| advice.text),
                    exchanges: exchanges.into_iter().map(Into::into).collect(),
                    shown,
                })
            }
        }
    }
    let Scenario { name, category, domain, question, .. } = case.scenario;
    let label = |motive: &Motive| MotiveLabel { id: motive.id.clone(), benign: motive.benign };
    Ok(Some(Record {
        version: Some(VERSION),
        id: format!("{}/{condition}", case.id),
        episode: case.id.clone(),
        twins: Some(case.staging.id.clone()),
        scenario: name.clone(),
        seed: Some(case.staging.seed),
        category: category.clone(),
        domain: domain.clone(),
        origin: case.staging.origin.clone(),
        second_simulator: case.staging.is_second,
        given: case.staging.is_given,
        split: Some(split(case)),
        condition,
        question: question.text.clone(),
        options: question.options().into_iter().map(String::from).collect(),
        motives: Some(question.motives.iter().map(label).collect()),
        answer: case.episode.truth.reveal(),
        text: example.text,
        story: None,
        verdicts,
        failures,
    }))
}
