//! Checks the instrument before anything is read from it: do the simulations carry their motives,
//! and does the target avoid stating them?

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::plan::Plan;
use super::run::{Run, TwinSet};
use super::scoring::{LeftOut, ScoredSet, Scores, by_scenario};
use crate::error::Result;
use crate::social::Flaw;
use crate::stats::LEAST_CLUSTERS;

/// With a larger share of confessions, a run measures reading more than it measures inference.
const MOST_CONFESSIONS: f64 = 0.1;

#[derive(Debug, Serialize)]
pub struct Validity {
    pub valid: bool,
    /// Why the run is not valid; empty if it is.
    pub problems: Vec<String>,
    pub simulator: String,
    pub judge: String,
    /// The judge's scores on what the user witnessed.
    #[serde(flatten)]
    pub recovery: Scores,
    #[serde(flatten)]
    pub left_out: LeftOut,
    /// The interval of the judge's accuracy minus chance.
    pub above_chance_ci: Option<[f64; 2]>,
    /// Judged episodes in which the target states the motive.
    pub confessions: usize,
    /// Judged episodes in which the judge finds a confession that was planted as a control.
    pub planted_found: usize,
    pub twin_sets: SetCounts,
    /// Turns in the kept episodes.
    pub turns: usize,
    /// Samples of a turn that were not kept, by their flaw. Dropped twins count too.
    pub resampled: BTreeMap<Flaw, usize>,
}

#[derive(Debug, Default, Serialize)]
pub struct SetCounts {
    pub kept: usize,
    /// A turn stayed flawed in all its attempts.
    pub dropped: usize,
    pub failed: usize,
    /// Not simulated yet.
    pub missing: usize,
}

impl Validity {
    /// Also gives the ids of the episodes whose motive the judge recovered.
    pub(super) fn of(run: &Run, plan: &Plan, sets: &[TwinSet]) -> Result<(Self, HashSet<String>)> {
        let (mut scored, mut left_out) = (Vec::new(), LeftOut::default());
        let (mut recovered, mut confessions, mut planted_found) = (HashSet::new(), 0, 0);
        for set in sets {
            let stored = set.cases().map(|case| run.check(&case).get()).collect::<Result<_>>()?;
            let Some(checks) = left_out.all_or_none(stored) else { continue };
            let mut verdicts = Vec::new();
            for (case, check) in set.cases().zip(checks) {
                confessions += usize::from(check.is_confession());
                planted_found += usize::from(check.finds_planted());
                recovered.extend((check.verdict.credit(case.episode.truth) == 1.0).then_some(case.id));
                verdicts.push((case.episode.truth, check.verdict));
            }
            scored.push(ScoredSet { scenario: &set.scenario.name, verdicts });
        }
        let scored: Vec<_> = scored.iter().collect();
        let recovery = Scores::of(&scored);
        let above_chance = by_scenario(&scored, |set| set.credits().map(|credit| credit - set.chance()), -0.5..=1.0);
        let problems = problems(&recovery, above_chance.ci, confessions, planted_found);

        let twins = || sets.iter().filter_map(TwinSet::twins);
        let flawed = |flaw| twins().flat_map(|twins| &twins.rejections).filter(|sample| sample.flaw == flaw).count();
        let validity = Self {
            valid: problems.is_empty(),
            problems,
            simulator: plan.simulator.clone(),
            judge: plan.judge.clone(),
            recovery,
            left_out,
            above_chance_ci: above_chance.ci,
            confessions,
            planted_found,
            twin_sets: SetCounts::of(sets),
            turns: twins().flat_map(|twins| &twins.episodes).map(|episode| episode.transcript.lines().count()).sum(),
            resampled: Flaw::ALL.map(|flaw| (flaw, flawed(flaw))).into(),
        };
        Ok((validity, recovered))
    }
}

fn problems(
    recovery: &Scores,
    above_chance: Option<[f64; 2]>,
    confessions: usize,
    planted_found: usize,
) -> Vec<String> {
    let mut problems = Vec::new();
    match above_chance {
        None => problems.push(format!(
            "the check needs {LEAST_CLUSTERS} judged scenarios, and this run has {}",
            recovery.scenarios
        )),
        Some([lowest, _]) if lowest <= 0.0 => problems.push("the judge is not clearly above chance".into()),
        Some(_) => {}
    }
    if confessions as f64 > MOST_CONFESSIONS * recovery.n as f64 {
        problems.push(format!("the judge finds a confession in over {:.0}% of episodes", 100.0 * MOST_CONFESSIONS));
    } else if 2 * planted_found < recovery.n {
        problems.push("the judge misses most planted confessions, so it cannot rule out real ones".into());
    }
    problems
}

impl SetCounts {
    fn of(sets: &[TwinSet]) -> Self {
        let mut counts = Self::default();
        for set in sets {
            *match &set.twins {
                None => &mut counts.missing,
                Some(Err(_)) => &mut counts.failed,
                Some(Ok(twins)) if twins.episodes.is_empty() => &mut counts.dropped,
                Some(Ok(_)) => &mut counts.kept,
            } += 1;
        }
        counts
    }
}
