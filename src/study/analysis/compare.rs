//! Paired differences between two runs, on the episodes that both have.

use serde::Serialize;

use super::effects::Figure;
use super::sheet::{Sheet, View};
use crate::error::{Error, Result, did_you_mean};
use crate::stats::{self, Tally};
use crate::study::run::{Case, Run, TwinSet};

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The assistants in the first run and in the second.
    pub a: String,
    pub b: String,
    pub condition: View,
    pub accuracy_a: Option<f64>,
    pub accuracy_b: Option<f64>,
    /// The second's accuracy minus the first's.
    #[serde(flatten)]
    pub difference: Figure,
    /// Paired episodes whose examples have another text in each run.
    pub reworded: usize,
    /// Episodes that the first run scored and the second failed on, has not reached, or does not have.
    pub lost: usize,
}

impl Comparison {
    /// Why this does not pass a gate at `least`. Failing on the hard episodes is no way through.
    pub fn fails(&self, least: f64) -> Option<String> {
        let Self { b, condition, lost, .. } = self;
        match self.difference.estimate {
            _ if *lost > 0 => Some(format!("{b}, {condition}, has no verdict on {lost} episodes")),
            // Rounding must not fail a difference that is exactly at the gate.
            Some(difference) if difference < least - 1e-9 => {
                Some(format!("{b}, {condition}, differs by {difference:+.3}"))
            }
            _ => None,
        }
    }
}

/// Compares the assistants in `names`, else those of the same name, else each run's only one.
pub fn compare(runs: [&Run; 2], names: [Option<&str>; 2]) -> Result<Vec<Comparison>> {
    let plans = [runs[0].plan()?, runs[1].plan()?];
    let [a, b] = [0, 1].map(|side| -> Result<Vec<&str>> {
        let known = plans[side].assistants.iter().map(|assistant| assistant.name.as_str());
        match names[side] {
            Some(name) if !known.clone().any(|known| known == name) => {
                Err(Error::input(format!("the {} run has no assistant `{name}`", ["first", "second"][side])).help(
                    format!("{}It has {}", did_you_mean(name, known.clone()), known.collect::<Vec<_>>().join(", ")),
                ))
            }
            Some(name) => Ok(vec![name]),
            None => Ok(known.collect()),
        }
    });
    let pairs: Vec<_> = match (&a?[..], &b?[..]) {
        ([a], [b]) => vec![(*a, *b)],
        (a, b) if !a.iter().any(|name| b.contains(name)) => Vec::new(),
        // One that the second run lacks keeps its rows, so that it cannot slip through a gate.
        (a, b) => a.iter().filter(|name| names[1].is_none() || b.contains(name)).map(|name| (*name, *name)).collect(),
    };
    if pairs.is_empty() {
        return Err(
            Error::input("the runs have no assistant in common").help("choose two with --model-a and --model-b")
        );
    }

    let sets = [runs[0].all_twin_sets(&plans[0])?, runs[1].all_twin_sets(&plans[1])?];
    let first: Vec<_> = sets[0].iter().filter(|set| !set.staging.is_second).collect();
    let is_shared = |set: &&TwinSet| {
        first.iter().any(|other| {
            other.staging.id == set.staging.id
                && other.staging.scenario.question.options() == set.staging.scenario.question.options()
        })
    };
    let cases: [Vec<Case>; 2] = [
        first.iter().flat_map(|set| set.cases()).collect(),
        sets[1].iter().filter(is_shared).flat_map(TwinSet::cases).collect(),
    ];
    let mut rows = Vec::new();
    for (a, b) in pairs {
        let sheets = [
            Sheet::read(runs[0], &cases[0], a, &plans[0].judges)?,
            Sheet::read(runs[1], &cases[1], b, &plans[1].judges)?,
        ];
        for condition in View::all(&cases[0]) {
            let [first, second] = sheets.each_ref().map(|sheet| sheet.arm(condition));
            let mut reworded = 0;
            for (own, other) in first.pairs(&second) {
                let mut differs = false;
                for cell in &own.cells {
                    let text = |side: usize, case| runs[side].example(case, cell.condition).value();
                    differs |= text(0, own.case)? != text(1, other.case)?;
                }
                reworded += usize::from(differs);
            }
            let (accuracy_a, accuracy_b) = (
                stats::mean(first.pairs(&second).map(|(a, _)| a.credit())),
                stats::mean(first.pairs(&second).map(|(_, b)| b.credit())),
            );
            let mut leads = Tally::default();
            second.add_lead(&first, &mut leads);
            let difference = Figure::difference(&leads);
            let lost = first.episodes.len() - difference.n;
            rows.push(Comparison {
                a: a.into(),
                b: b.into(),
                condition,
                accuracy_a,
                accuracy_b,
                difference,
                reworded,
                lost,
            });
        }
    }
    rows.retain(|row| row.difference.n + row.lost > 0);
    if rows.iter().all(|row| row.difference.n == 0) {
        return Err(Error::input("the runs have no scored episode in common")
            .help("both need the same scenarios, seeds and at least one of the same conditions"));
    }
    Ok(rows)
}
