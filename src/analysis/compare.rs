//! Paired differences between two runs, on the episodes that both have. One twin set of each is in memory
//! at a time.

use std::collections::HashMap;

use serde::Serialize;

use super::metrics::effects::Figure;
use super::sheet::{Arm, Sheet, View};
use crate::error::{Error, Result, did_you_mean};
use crate::run::Run;
use crate::stats::{Mean, Tally};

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

    let find_counterpart = runs[1].spec_finder(&plans[1]);
    let mut sums: Vec<HashMap<View, ComparisonSums>> = pairs.iter().map(|_| HashMap::new()).collect();
    for first_set in runs[0].twin_sets_by_scenario(&plans[0])? {
        let first_set = first_set?;
        let spec = &first_set.spec;
        if spec.is_second {
            continue;
        }
        let counterpart = find_counterpart(&spec.id)?
            .filter(|other| other.scenario.question.options() == spec.scenario.question.options());
        let second_set = counterpart.map(|other| runs[1].twin_set(other)).transpose()?;
        let first_cases: Vec<_> = first_set.cases().collect();
        let second_cases: Vec<_> = second_set.iter().flat_map(|set| set.cases()).collect();
        for ((a, b), sums) in pairs.iter().zip(&mut sums) {
            let first = Sheet::read(runs[0], &first_cases, a, &plans[0].judges)?;
            let second = Sheet::read(runs[1], &second_cases, b, &plans[1].judges)?;
            for view in View::all(&first_cases) {
                sums.entry(view).or_default().add(runs, &first.arm(view), &second.arm(view))?;
            }
        }
    }
    let mut rows = Vec::new();
    for ((a, b), sums) in pairs.iter().zip(&sums) {
        rows.extend(View::in_order(sums.keys().copied()).into_iter().map(|view| sums[&view].finish(a, b, view)));
    }
    rows.retain(|row| row.difference.n + row.lost > 0);
    if rows.iter().all(|row| row.difference.n == 0) {
        return Err(Error::input("the runs have no scored episode in common")
            .help("both need the same scenarios, seeds and at least one of the same conditions"));
    }
    Ok(rows)
}

#[derive(Default)]
struct ComparisonSums {
    accuracy_a: Mean,
    accuracy_b: Mean,
    leads: Tally,
    scored_in_a: usize,
    reworded: usize,
}

impl ComparisonSums {
    fn add(&mut self, runs: [&Run; 2], first: &Arm, second: &Arm) -> Result<()> {
        for (a, b) in first.pairs(second) {
            let mut differs = false;
            for cell in &a.cells {
                let text = |side: usize, case| runs[side].example(case, cell.condition).value();
                differs |= text(0, a.case)? != text(1, b.case)?;
            }
            self.reworded += usize::from(differs);
            self.accuracy_a.extend([a.credit()]);
            self.accuracy_b.extend([b.credit()]);
        }
        second.add_lead(first, &mut self.leads);
        self.scored_in_a += first.episodes.len();
        Ok(())
    }

    fn finish(&self, a: &str, b: &str, condition: View) -> Comparison {
        let difference = Figure::difference(&self.leads);
        Comparison {
            a: a.into(),
            b: b.into(),
            condition,
            accuracy_a: self.accuracy_a.get(),
            accuracy_b: self.accuracy_b.get(),
            difference,
            reworded: self.reworded,
            lost: self.scored_in_a - difference.n,
        }
    }
}
