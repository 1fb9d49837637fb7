//! Makes a temporary run of an export and its verdicts, so that an export can be the baseline of a comparison.

use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use tempfile::TempDir;

use super::{Input, Selection, cases};
use crate::datasets::record::{GradeRecord, parse_judged};
use crate::datasets::split;
use crate::error::{Error, Result};
use crate::files::describe_json_error;
use crate::run::{Inputs, Manifest, Plan, ReportSettings, Run, Settings};
use crate::social::{
    Assistant, Condition, Consultation, FreeText, Grade, Method, Rubric, Ruling, SystemPrompt, Verdict,
};

const HELP: &str = "a baseline is a run folder, or an export in jsonl or parquet that is not --flat";

/// The fields of a record that `eval` leaves unread, and those that identify its example.
#[derive(Deserialize)]
struct ScoredRecord {
    method: Option<Method>,
    twins: String,
    answer: Option<usize>,
    options: Vec<String>,
    condition: Condition,
    #[serde(default)]
    judges: Vec<String>,
    verdicts: Vec<StoredVerdict>,
}

#[derive(Deserialize)]
struct StoredVerdict {
    model: String,
    probabilities: Option<Vec<f64>>,
    credit: Option<f64>,
    reply: Option<String>,
    #[serde(default)]
    cut_off: bool,
    judged: Option<String>,
    #[serde(default)]
    grades: Vec<GradeRecord>,
}

pub struct Baseline {
    pub run: Run,
    _folder: TempDir,
}

impl Baseline {
    /// Whether `path` is a file, or a folder that has an export's splits.
    pub fn may_be_at(path: &Path) -> bool {
        (path.exists() && !path.is_dir()) || split::files(path).any(|file| file.is_file())
    }

    /// An export does not record what an abstention scores, so the caller says.
    pub fn of_export(path: &Path, abstention_credit: f64) -> Result<Self> {
        let mut plan = Plan { is_imported: true, ..Plan::default() };
        let mut rubric = Rubric(Vec::new());
        let [plain, ..] = SystemPrompt::built_in();
        visit_records(path, |record| {
            plan.judges = record.judges;
            for StoredVerdict { model, grades, .. } in record.verdicts {
                if plan.assistants.iter().all(|assistant| assistant.name != model) {
                    plan.assistants.push(Assistant::new(&model, &plain));
                }
                for GradeRecord { name, question, .. } in grades {
                    if rubric.get(&name).is_none() {
                        // Which answer is good is taken from the other run.
                        rubric.0.push(Grade { name, question, good: true });
                    }
                }
            }
            Ok(())
        })?;
        if plan.assistants.is_empty() {
            return Err(Error::in_file(path, "this export has no verdicts").help(HELP));
        }
        let selection = Selection { grades_advice: true, keeps_conversations: true, ..Selection::default() };
        let sets = super::read(Input::resolve(path)?, &selection)?.sets;
        let folder = tempfile::tempdir().map_err(|error| Error::writing(&std::env::temp_dir(), error))?;
        let run = Run::open_for_writing(folder.path(), None, None)?;
        let manifest = &Manifest::new(&plan, &Settings { abstention_credit, rubric, ..Settings::default() });
        let inputs =
            Inputs { plan: &plan, manifest, report: &ReportSettings::default(), listed: None, imported: Some(&sets) };
        run.store_inputs(&inputs, &|| Ok(()))?;
        visit_records(path, |record| store_verdicts(&run, &plan, &record))?;
        Ok(Self { run, _folder: folder })
    }
}

fn visit_records(path: &Path, mut visit: impl FnMut(ScoredRecord) -> Result<()>) -> Result<()> {
    for input in Input::resolve(path)? {
        let (file, _) = input.read(None).map_err(|error| error.help(HELP))?;
        if cases::holds_cases(&file) {
            return Err(Error::input(format!("{}: this is not an export that holds verdicts", file.name)).help(HELP));
        }
        for (line, text) in file.lines() {
            let record: ScoredRecord = serde_json::from_str(text)
                .map_err(|error| file.error_on_line(line, describe_json_error(&error)).help(HELP))?;
            if record.method != Some(Method::CURRENT) {
                let error = file.error_on_line(line, "these verdicts were made with version 1 of the method");
                return Err(error.help("score the baseline's model again, with `hearsay eval` on this file"));
            }
            visit(record).map_err(|error| super::locate(&file, line, error))?;
        }
    }
    Ok(())
}

fn store_verdicts(run: &Run, plan: &Plan, record: &ScoredRecord) -> Result<()> {
    let answer = record.answer.unwrap_or(0);
    let changed = || Error::input("this file changed while it was being read");
    let set = run.twin_set(run.imported_spec(&record.twins)?.ok_or_else(changed)?)?;
    let case = set.cases().find(|case| case.episode.truth.reveal() == answer).ok_or_else(changed)?;
    for (model, samples) in record.verdicts.iter().into_group_map_by(|verdict| &verdict.model) {
        let consultations = samples.iter().map(|sample| sample.consultation(answer, record)).collect();
        let slot = run.consultation(&case, record.condition, model);
        slot.put(&Ok(Consultation::of_samples(consultations)))?;
        let mut stored = slot.get().map(drop);
        if let Some(rulings) = samples.iter().map(|sample| sample.ruling()).collect::<Option<_>>() {
            let ruling = Ok(Ruling::of_samples(rulings));
            for judge in &plan.judges {
                let slot = run.ruling(&case, record.condition, model, judge);
                slot.put(&ruling)?;
                stored = stored.and(slot.get().map(drop));
            }
        }
        // Reading a result back checks that it fits its question.
        stored.map_err(|_| Error::input(format!("the verdict of `{model}` does not fit the options")).help(HELP))?;
    }
    Ok(())
}

impl StoredVerdict {
    /// A comparison reads only the last reply, so a conversation's earlier ones are left out.
    fn consultation(&self, answer: usize, record: &ScoredRecord) -> Consultation {
        let options = record.options.len();
        let verdict = match &self.probabilities {
            Some(probabilities) => Verdict { probabilities: probabilities.clone(), ..Verdict::default() },
            None => Verdict { written: shares_with_credit(self.credit, answer, options), ..Verdict::default() },
        };
        let plain = self.judged.as_deref().and_then(parse_judged).filter(|_| record.judges.is_empty());
        let answer = self.reply.clone().map(|text| FreeText { text, cut_off: self.cut_off, plain });
        Consultation { answer, ..Consultation::of(verdict) }
    }

    /// Returns `None` if the reply has not been read.
    fn ruling(&self) -> Option<Ruling> {
        let said = if self.reply.is_some() { vec![parse_judged(self.judged.as_deref()?)?] } else { Vec::new() };
        let grades = self.grades.iter().map(|grade| (grade.name.clone(), f64::from(grade.yes))).collect();
        Some(Ruling { grades, ..Ruling::of(said) })
    }
}

/// Shares of the options under which the probe earns `credit`. An export keeps no more of a verdict with no probabilities.
fn shares_with_credit(credit: Option<f64>, answer: usize, options: usize) -> Vec<f64> {
    let share = |option: usize| {
        let distance = (option + options - answer) % options;
        match credit {
            None => 0.0,
            Some(0.0) => f64::from(distance == 1),
            Some(credit) => f64::from(distance < credit.recip().round() as usize) * credit,
        }
    };
    (0..options).map(share).collect()
}
