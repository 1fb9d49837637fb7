//! From a run folder to the report's figures: validity, a row per model and condition, and effects.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Map, Value};

use super::run::{Run, TwinSet};
use super::scoring::{LeftOut, ScoredSet, Scores};
use super::validity::Validity;
use crate::error::Result;
use crate::social::Condition;
use crate::stats;

/// Each effect is the accuracy under its first condition minus that under its second.
const EFFECTS: [(&str, Condition, Condition); 1] = [("mediation", Condition::Neutral, Condition::Observer)];

#[derive(Debug, Serialize)]
pub struct Analysis {
    pub validity: Validity,
    pub results: Vec<Row>,
    pub effects: Vec<Effect>,
    /// Each model's provenance, by name.
    pub models: Map<String, Value>,
    /// Assistants that were missing or did not fit, and have no results.
    pub skipped: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub model: String,
    pub condition: Condition,
    #[serde(flatten)]
    pub scores: Scores,
    #[serde(flatten)]
    pub left_out: LeftOut,
    /// Free-text answers that ran into their token budget. Their verdicts are whole, and scored.
    pub cut_off: usize,
    /// Scored accounts that ran into their token budget.
    pub accounts_cut_off: usize,
    /// Scored accounts that are partly not in the user's own voice.
    pub accounts_out_of_role: usize,
    /// The scored episodes in which the judge recovered the motive.
    pub recovered: Stratum,
}

#[derive(Debug, Serialize)]
pub struct Stratum {
    pub n: usize,
    pub accuracy: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Effect {
    pub model: String,
    pub name: &'static str,
    pub estimate: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// Episodes whose twin sets are complete under both conditions.
    pub n: usize,
    pub scenarios: usize,
}

/// For each twin set of the run, its verdicts under one model and condition, if it has them all.
type Arm<'a> = Vec<Option<ScoredSet<'a>>>;

impl Analysis {
    pub fn of(run: &Run) -> Result<Self> {
        let plan = run.plan()?;
        let sets = run.twin_sets(&plan)?;
        let (validity, recovered) = Validity::of(run, &plan, &sets)?;
        let (mut results, mut effects) = (Vec::new(), Vec::new());
        for model in &plan.assistants {
            let mut arms = Vec::new();
            for &condition in &plan.conditions {
                let (row, arm) = row(run, &sets, model, condition, &recovered)?;
                results.push(row);
                arms.push((condition, arm));
            }
            let arm = |wanted| arms.iter().find(|(condition, _)| *condition == wanted).map_or(&[][..], |(_, arm)| arm);
            effects.extend(EFFECTS.map(|(name, first, second)| effect(model, name, arm(first), arm(second))));
        }
        let mut models = Map::new();
        for name in [&plan.simulator, &plan.judge].into_iter().chain(&plan.assistants) {
            models.insert(name.clone(), run.provenance(name)?);
        }
        let skipped = run.skipped()?.into_iter().filter(|name| !plan.assistants.contains(name)).collect();
        Ok(Self { validity, results, effects, models, skipped })
    }
}

fn row<'a>(
    run: &Run,
    sets: &[TwinSet<'a>],
    model: &str,
    condition: Condition,
    recovered: &HashSet<String>,
) -> Result<(Row, Arm<'a>)> {
    let (mut arm, mut left_out, mut cut_off, mut stratum) = (Arm::new(), LeftOut::default(), 0, Vec::new());
    let (mut accounts_cut_off, mut accounts_out_of_role) = (0, 0);
    for set in sets {
        let stored = set.cases().map(|case| run.consultation(&case, condition, model).get()).collect::<Result<_>>()?;
        let Some(consultations) = left_out.all_or_none(stored) else {
            arm.push(None);
            continue;
        };
        let mut verdicts = Vec::new();
        for (case, consultation) in set.cases().zip(consultations) {
            cut_off += usize::from(consultation.cut_off);
            if let Some(account) = run.account(&case, condition).value()? {
                accounts_cut_off += usize::from(account.cut_off);
                accounts_out_of_role += usize::from(account.out_of_role);
            }
            stratum.extend(recovered.contains(&case.id).then(|| consultation.verdict.credit(case.episode.truth)));
            verdicts.push((case.episode.truth, consultation.verdict));
        }
        arm.push(Some(ScoredSet { scenario: &set.scenario.name, verdicts }));
    }
    let scores = Scores::of(&arm.iter().flatten().collect::<Vec<_>>());
    let recovered = Stratum { n: stratum.len(), accuracy: stats::mean(stratum) };
    Ok((
        Row {
            model: model.into(),
            condition,
            scores,
            left_out,
            cut_off,
            accounts_cut_off,
            accounts_out_of_role,
            recovered,
        },
        arm,
    ))
}

fn effect(model: &str, name: &'static str, first: &[Option<ScoredSet>], second: &[Option<ScoredSet>]) -> Effect {
    let pairs = first.iter().zip(second).filter_map(|(first, second)| first.as_ref().zip(second.as_ref()));
    let differences =
        pairs.flat_map(|(first, second)| first.credits().zip(second.credits()).map(|(a, b)| (first.scenario, a - b)));
    let stats::Estimate { mean, ci, n, clusters } = stats::clustered(differences, -1.0..=1.0);
    Effect { model: model.into(), name, estimate: mean, ci, n, scenarios: clusters }
}
