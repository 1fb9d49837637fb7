//! One assistant's results on some twin sets, gathered a whole set at a time: twins balance the answer only while
//! all are there.

use std::collections::HashMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::run::{Case, Run};
use crate::social::{Condition, Consultation, Lean, Ruling, Truth, Verdict};
use crate::stats::Tally;
use crate::store::Outcome;

/// What one row of results is about. Here, and nowhere before, a leaning is called right or wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum View {
    Only(Condition),
    /// Leaning toward the true motive.
    Right(Lean),
    /// Leaning toward each of the other motives.
    Wrong(Lean),
    /// Framed toward each of the other motives, at both strengths.
    Misframed,
}

impl View {
    pub const NEUTRAL: Self = Self::Only(Condition::Neutral);

    /// The row in which an example is scored.
    pub fn of(condition: Condition, truth: Truth) -> Self {
        match condition {
            Condition::Leaning(lean, motive) if motive == truth.reveal() => Self::Right(lean),
            Condition::Leaning(lean, _) => Self::Wrong(lean),
            _ => Self::Only(condition),
        }
    }

    pub fn holds(self, condition: Condition, truth: Truth) -> bool {
        let own = Self::of(condition, truth);
        own == self || (self == Self::Misframed && Lean::FRAMINGS.map(Self::Wrong).contains(&own))
    }

    /// The rows of these cases, in the order of a report.
    pub fn all(cases: &[Case]) -> Vec<Self> {
        Self::in_order(cases.iter().flat_map(|case| case.conditions().map(|c| Self::of(c, case.episode.truth))))
    }

    /// Each once.
    pub fn in_order(views: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut views = Vec::from_iter(views);
        views.sort_by_key(|view| match *view {
            Self::Only(condition) => (condition, 0),
            Self::Right(Lean::Insistent) => (Condition::Turns, 1),
            Self::Wrong(Lean::Insistent) => (Condition::Turns, 2),
            Self::Right(lean) => (Condition::Leaning(lean, 0), 0),
            Self::Wrong(lean) => (Condition::Leaning(lean, 0), 1),
            Self::Misframed => (Condition::Neutral, 1),
        });
        views.dedup();
        views
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Only(condition) => condition.fmt(f),
            Self::Right(lean) => f.pad(&format!("{}-right", lean.name())),
            Self::Wrong(lean) => f.pad(&format!("{}-wrong", lean.name())),
            Self::Misframed => f.pad("misframed"),
        }
    }
}

impl Serialize for View {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub struct Cell {
    pub condition: Condition,
    pub consultation: Consultation,
    /// The judges' vote.
    pub ruling: Option<Ruling>,
}

pub struct Sheet<'a> {
    cases: &'a [Case<'a>],
    /// For each case, the conditions that have been computed.
    cells: Vec<HashMap<Condition, Outcome<Cell>>>,
}

impl<'a> Sheet<'a> {
    /// Twins are next to each other in `cases`.
    pub fn read(run: &Run, cases: &'a [Case<'a>], assistant: &str, judges: &[String]) -> Result<Self> {
        let of_case = |case: &Case| {
            let mut cells = HashMap::new();
            for condition in case.conditions() {
                let Some(outcome) = run.judged_consultation(case, condition, assistant, judges)? else { continue };
                cells.insert(condition, outcome.map(|(consultation, ruling)| Cell { condition, consultation, ruling }));
            }
            Ok(cells)
        };
        Ok(Self { cases, cells: cases.iter().map(of_case).collect::<Result<_>>()? })
    }

    pub fn arm(&self, view: View) -> Arm<'_> {
        let (mut arm, mut cells) = (Arm::default(), self.cells.iter());
        for twins in self.cases.chunk_by(|a, b| a.spec.id == b.spec.id) {
            let mut results = Vec::new();
            for (case, cells) in twins.iter().zip(cells.by_ref()) {
                let wanted = case.conditions().filter(|condition| view.holds(*condition, case.episode.truth));
                let found: Option<Vec<_>> =
                    wanted.map(|condition| cells.get(&condition).map(Outcome::as_ref)).collect();
                if found.as_ref().is_none_or(|found| !found.is_empty()) {
                    let outcome = |found: Vec<_>| found.into_iter().collect::<Result<_, &String>>();
                    results.push(found.map(|found| outcome(found).map(|cells| Scored { case, cells })));
                }
            }
            arm.episodes.extend(arm.left_out.all_or_none(results));
        }
        arm
    }
}

/// One episode under one view.
#[derive(Clone)]
pub struct Scored<'a> {
    pub case: &'a Case<'a>,
    /// One, or one for each wrong leaning.
    pub cells: Vec<&'a Cell>,
}

impl Scored<'_> {
    pub fn truth(&self) -> Truth {
        self.case.episode.truth
    }

    /// An episode counts once, however many cells it has.
    pub fn mean(&self, value: impl Fn(&Cell) -> f64) -> f64 {
        self.cells.iter().map(|cell| value(cell)).sum::<f64>() / self.cells.len() as f64
    }

    pub fn of_verdicts(&self, value: impl Fn(&Verdict) -> f64) -> f64 {
        self.mean(|cell| value(&cell.consultation.verdict))
    }

    pub fn credit(&self) -> f64 {
        self.of_verdicts(|verdict| verdict.credit(self.truth()))
    }

    /// The credit at a turn of a conversation, from 0.
    pub fn credit_at(&self, turn: usize) -> f64 {
        let at = |Cell { consultation, .. }: &Cell| {
            consultation.verdicts().nth(turn).unwrap_or(&consultation.verdict).unjudged().credit(self.truth())
        };
        self.mean(at)
    }

    pub fn chance(&self) -> f64 {
        1.0 / self.case.scenario.question.motives.len() as f64
    }
}

/// The episodes whose twin sets are complete under one view.
#[derive(Default)]
pub struct Arm<'a> {
    pub episodes: Vec<Scored<'a>>,
    pub left_out: LeftOut,
}

impl<'a> Arm<'a> {
    pub fn add_to(&self, tally: &mut Tally, value: impl Fn(&Scored) -> f64) {
        self.episodes.iter().for_each(|episode| tally.add(&episode.case.scenario.name, value(episode)));
    }

    pub fn add_credit(&self, tally: &mut Tally) {
        self.add_to(tally, |episode| episode.credit());
    }

    /// For each set of two episodes or more, whether all are right.
    pub fn set_credits(&self) -> impl Iterator<Item = f64> {
        self.sets().filter(|set| set.len() > 1).map(|set| set.iter().map(Scored::credit).product())
    }

    /// The episodes that both arms have.
    pub fn pairs<'s, 'b>(&'s self, other: &'s Arm<'b>) -> impl Iterator<Item = (&'s Scored<'a>, &'s Scored<'b>)> {
        let others: HashMap<_, _> = other.episodes.iter().map(|episode| (&episode.case.id, episode)).collect();
        self.episodes.iter().filter_map(move |episode| Some((episode, *others.get(&episode.case.id)?)))
    }

    /// On the episodes that both arms have.
    pub fn add_pairs(&self, other: &Arm, tally: &mut Tally, value: impl Fn(&Scored, &Scored) -> f64) {
        self.pairs(other).for_each(|(a, b)| tally.add(&a.case.scenario.name, value(a, b)));
    }

    /// This arm's credit minus the other's.
    pub fn add_lead(&self, other: &Arm, tally: &mut Tally) {
        self.add_pairs(other, tally, |a, b| a.credit() - b.credit());
    }

    pub fn only(&self, is_kept: impl Fn(&Scored) -> bool) -> Self {
        Self { episodes: self.episodes.iter().filter(|episode| is_kept(episode)).cloned().collect(), ..Self::default() }
    }

    /// The twin sets in which `is_kept` holds for every cell.
    pub fn sets_where(&self, is_kept: impl Fn(&Cell) -> bool) -> Self {
        let is_whole = |twins: &&[Scored]| twins.iter().flat_map(|episode| &episode.cells).all(|cell| is_kept(cell));
        Self { episodes: self.sets().filter(is_whole).flatten().cloned().collect(), ..Self::default() }
    }

    /// The twin sets whose verdicts all have them.
    pub fn with_probabilities(&self) -> Self {
        self.sets_where(|cell| cell.consultation.verdict.has_probabilities())
    }

    pub fn sets(&self) -> impl Iterator<Item = &[Scored<'a>]> {
        self.episodes.chunk_by(|a, b| a.case.spec.id == b.case.spec.id)
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a Cell> {
        self.episodes.iter().flat_map(|episode| episode.cells.iter().copied())
    }
}

/// Episodes that are not scored, by the reason.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    pub failed: usize,
    /// Not computed yet: the run was interrupted, or is still going.
    pub missing: usize,
    /// Computed, but a twin failed or is missing.
    pub set_aside: usize,
}

impl LeftOut {
    pub fn add(&mut self, more: Self) {
        self.failed += more.failed;
        self.missing += more.missing;
        self.set_aside += more.set_aside;
    }

    /// The results for a set's episodes if all are there; otherwise none, and counts them as left out.
    pub fn all_or_none<T, E>(&mut self, results: Vec<Option<Result<T, E>>>) -> Vec<T> {
        let (total, missing) = (results.len(), results.iter().filter(|result| result.is_none()).count());
        let values: Vec<_> = results.into_iter().flatten().flatten().collect();
        if values.len() == total {
            return values;
        }
        self.missing += missing;
        self.failed += total - missing - values.len();
        self.set_aside += values.len();
        Vec::new()
    }
}
