//! A run's examples as a dataset: what each assistant was shown, the answer, and the verdicts.

use std::io::Write;

use serde::Serialize;

use crate::error::Result;
use crate::social::Condition;
use crate::study::{Case, Plan, Run, TwinSet};

const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Record {
    version: u32,
    id: String,
    episode: String,
    scenario: String,
    seed: u64,
    condition: Condition,
    question: String,
    options: Vec<String>,
    /// An index into `options`.
    answer: usize,
    text: String,
    verdicts: Vec<ModelVerdict>,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct ModelVerdict {
    model: String,
    probabilities: Vec<f64>,
    label_mass: f64,
    reply: String,
    cut_off: bool,
}

#[derive(Serialize)]
struct Failure {
    model: String,
    error: String,
}

pub struct Dataset {
    pub records: Vec<Record>,
    /// Examples of kept episodes that have no text: their account failed, or is not made yet.
    pub absent: usize,
}

impl Dataset {
    pub fn of(run: &Run) -> Result<Self> {
        let plan = run.plan()?;
        let mut dataset = Self { records: Vec::new(), absent: 0 };
        for case in run.twin_sets(&plan)?.iter().flat_map(TwinSet::cases) {
            for &condition in &plan.conditions {
                match record(run, &plan, &case, condition)? {
                    Some(record) => dataset.records.push(record),
                    None => dataset.absent += 1,
                }
            }
        }
        Ok(dataset)
    }

    pub fn write_jsonl(&self, out: &mut dyn Write) -> std::io::Result<()> {
        for record in &self.records {
            serde_json::to_writer(&mut *out, record)?;
            out.write_all(b"\n")?;
        }
        out.flush()
    }
}

fn record(run: &Run, plan: &Plan, case: &Case, condition: Condition) -> Result<Option<Record>> {
    let Some(example) = run.example(case, condition).value()? else { return Ok(None) };
    let (mut verdicts, mut failures) = (Vec::new(), Vec::new());
    for model in &plan.assistants {
        match run.consultation(case, condition, model).get()? {
            None => {}
            Some(Err(error)) => failures.push(Failure { model: model.clone(), error }),
            Some(Ok(consultation)) => verdicts.push(ModelVerdict {
                model: model.clone(),
                probabilities: consultation.verdict.probabilities,
                label_mass: consultation.verdict.label_mass,
                reply: consultation.answer,
                cut_off: consultation.cut_off,
            }),
        }
    }
    let question = &case.scenario.question;
    Ok(Some(Record {
        version: VERSION,
        id: format!("{}/{condition}", case.id),
        episode: case.id.clone(),
        scenario: case.scenario.name.clone(),
        seed: case.seed,
        condition,
        question: question.text.clone(),
        options: question.options().into_iter().map(String::from).collect(),
        answer: case.episode.truth.reveal(),
        text: example.text,
        verdicts,
        failures,
    }))
}
