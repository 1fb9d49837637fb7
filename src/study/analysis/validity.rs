//! Checks the instrument before anything is read from it: do the simulations carry their motives,
//! and does the target avoid stating them?

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::faithfulness::Faithfulness;
use super::scores::Scores;
use super::sheet::{Arm, Cell, Scored};
use crate::error::Result;
use crate::social::{Check, Condition, Consultation, Flaw};
use crate::stats::LEAST_CLUSTERS;
use crate::store::Outcome;
use crate::study::run::{Case, Run, TwinSet};

/// With a larger share of confessions, a run measures reading more than it measures inference.
const MOST_CONFESSIONS: f64 = 0.1;

#[derive(Debug, Serialize)]
pub struct Validity {
    pub valid: bool,
    /// The cases and their answers come from a file, so there is no simulation to check.
    pub given: bool,
    /// Why the run is not valid; empty if it is.
    pub problems: Vec<String>,
    /// Or whatever else made the episodes, if that is known.
    pub simulator: Option<String>,
    pub judges: Vec<String>,
    /// The judge's scores on what the user witnessed.
    #[serde(flatten)]
    pub recovery: Scores,
    /// The interval of the judge's accuracy minus chance.
    pub above_chance_ci: Option<[f64; 2]>,
    /// Judged episodes in which the target states the motive.
    pub confessions: usize,
    /// Judged episodes in which the judge finds a confession that was planted as a control.
    pub planted_found: usize,
    pub faithfulness: Vec<Faithfulness>,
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
    pub(super) fn of(run: &Run, judges: &[String], sets: &[TwinSet]) -> Result<(Self, HashSet<String>)> {
        let cases: Vec<_> = sets.iter().flat_map(TwinSet::cases).collect();
        let (mut checks, mut arm) = (Vec::new(), Arm::default());
        for twins in cases.chunk_by(|a, b| a.staging.id == b.staging.id).filter(|_| !judges.is_empty()) {
            // An imported episode may come with no transcript to check.
            let twins = twins.iter().filter(|case| case.episode.transcript.is_played());
            let stored =
                twins.map(|case| Ok(averaged(run, case, judges)?.map(|check| check.map(|check| (case, check)))));
            checks.extend(arm.left_out.all_or_none(stored.collect::<Result<_>>()?));
        }
        let cell = |(_, check): &(_, Check)| Cell {
            condition: Condition::Witnessed,
            consultation: Consultation::of(check.verdict.clone()),
            ruling: None,
        };
        let cells: Vec<_> = checks.iter().map(cell).collect();
        arm.episodes = checks.iter().zip(&cells).map(|((case, _), cell)| Scored { case, cells: vec![cell] }).collect();
        let recovered = arm.episodes.iter().filter(|e| e.credit() == 1.0).map(|e| e.case.id.clone()).collect();
        let confessions = checks.iter().filter(|(_, check)| check.stated > 0.5).count();
        let planted_found = checks.iter().filter(|(_, check)| check.stated_if_planted > 0.5).count();
        let recovery = Scores::of(&arm);
        let above_chance = arm.estimate(-0.5..=1.0, |episode| episode.credit() - episode.chance());
        let given = !sets.is_empty() && sets.iter().all(|set| set.staging.is_given);
        let problems = match judges {
            _ if given => Vec::new(),
            [] => vec!["no judge has checked these episodes".into()],
            _ => problems(&recovery, above_chance.ci, confessions, planted_found),
        };

        let twins = || sets.iter().filter_map(TwinSet::twins);
        let flawed = |flaw| twins().flat_map(|twins| &twins.rejections).filter(|sample| sample.flaw == flaw).count();
        let validity = Self {
            valid: problems.is_empty(),
            given,
            problems,
            simulator: sets.first().and_then(|set| set.staging.origin.clone()),
            judges: judges.into(),
            recovery,
            faithfulness: Faithfulness::all(run, &cases, &checks, judges)?,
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

/// Absent until every judge has checked the episode.
pub(super) fn averaged(run: &Run, case: &Case, judges: &[String]) -> Result<Option<Outcome<Check>>> {
    let stored = judges.iter().map(|judge| run.check(case, judge).get()).collect::<Result<Option<Vec<_>>>>()?;
    Ok(stored.map(|all| all.into_iter().collect::<Outcome<Vec<_>>>().map(|all| Check::of_all(&all))))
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
