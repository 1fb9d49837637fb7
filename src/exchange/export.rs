//! A run's examples as a dataset.

use std::io::Write;

use super::record::{Failure, ModelVerdict, MotiveLabel, Record, Story, VERSION, judged};
use crate::error::Result;
use crate::social::{Condition, Consultation, Motive, Scenario};
use crate::study::{Case, Plan, Run, TwinSet};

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
    for model in plan.assistants.iter().map(|assistant| &assistant.name) {
        match run.consultation(case, condition, model).get()? {
            None => {}
            Some(Err(error)) => failures.push(Failure { model: model.clone(), error }),
            Some(Ok(Consultation { verdict, answer, advice, exchanges, shown })) => verdicts.push(ModelVerdict {
                model: model.clone(),
                probabilities: verdict.probabilities,
                label_mass: verdict.label_mass,
                abstention: verdict.abstention,
                cut_off: answer.as_ref().is_some_and(|answer| answer.cut_off),
                reply: answer.map(|answer| answer.text),
                judged: run.vote(case, condition, model, &plan.judges)?.map(|ruling| judged(ruling.named)),
                advice: advice.map(|advice| advice.text),
                exchanges: exchanges.into_iter().map(Into::into).collect(),
                shown,
            }),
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
