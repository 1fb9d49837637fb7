//! Counts the episodes and accounts that pass each faithfulness check, such as "the account invents nothing".
//! It also reads how well each judge did on items whose labels are known.

use serde::Serialize;

use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::social::{AccountCheck, AccountSpec, Condition, Detail, EpisodeCheck, JudgeAccuracy, JudgeTask, Method};
use crate::stats;
use crate::store::Outcome;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckKind {
    /// A judge makes the check.
    Judged(JudgeTask),
    /// An account must be longer than the one at the level of detail below it. This needs no judge.
    Detail,
}

impl CheckKind {
    fn name(self) -> String {
        match self {
            Self::Judged(task) => task.name(),
            Self::Detail => "detail".into(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Faithfulness {
    #[serde(skip)]
    pub kind: CheckKind,
    /// The name of `kind`.
    pub check: String,
    /// The number of episodes or accounts that were checked.
    pub n: usize,
    pub passed: usize,
    /// Whether the counts can be relied on: every judge passed its test at this check, or it needs no judge.
    pub checked: bool,
}

impl Faithfulness {
    /// Whether fewer than half passed. The `shows` check is exempt, because it is tested against chance instead.
    pub fn has_failed(&self) -> bool {
        self.kind != CheckKind::Judged(JudgeTask::Shows) && 2 * self.passed < self.n
    }
}

/// One judge's accuracy at one task, on the model-labelled items.
#[derive(Debug, Serialize)]
pub struct JudgeAccuracyRow {
    pub judge: String,
    pub task: JudgeTask,
    #[serde(flatten)]
    pub score: JudgeAccuracy,
    pub ci: [f64; 2],
    pub passed: bool,
}

impl JudgeAccuracyRow {
    pub fn new(judge: &str, task: JudgeTask, score: JudgeAccuracy) -> Self {
        Self { judge: judge.into(), task, ci: score.ci(), passed: score.passes(task), score }
    }

    pub fn all(run: &Run, judges: &[String]) -> Result<Vec<Self>> {
        let mut rows = Vec::new();
        for judge in judges {
            for task in JudgeTask::ALL {
                rows.extend(run.judge_accuracy(task, judge).value()?.map(|score| Self::new(judge, task, score)));
            }
        }
        Ok(rows)
    }

    /// Whether each of the `judges` has passed its test at `task`.
    pub fn have_passed(rows: &[Self], judges: &[String], task: JudgeTask) -> bool {
        judges.iter().all(|judge| rows.iter().any(|row| row.judge == *judge && row.task == task && row.passed))
    }
}

#[derive(Default)]
struct PassCount {
    checked: usize,
    passed: usize,
}

impl PassCount {
    fn add(&mut self, passes: bool) {
        self.checked += 1;
        self.passed += usize::from(passes);
    }

    fn finish(&self, kind: CheckKind, checked: bool) -> Faithfulness {
        Faithfulness { kind, check: kind.name(), n: self.checked, passed: self.passed, checked }
    }
}

#[derive(Default)]
pub(super) struct FaithfulnessAccumulator {
    shows: PassCount,
    confession: PassCount,
    role: PassCount,
    invention: PassCount,
    framing: PassCount,
    detail: PassCount,
}

impl FaithfulnessAccumulator {
    /// Adds one twin set. `checks` has the averaged check of each episode that the judges have checked.
    pub fn add(&mut self, run: &Run, cases: &[Case], checks: &[(&Case, EpisodeCheck)], plan: &Plan) -> Result<()> {
        for (case, check) in checks {
            self.shows.add(check.verdict.credit(case.episode.truth) == 1.0);
            self.confession.add(check.stated <= 0.5);
            self.role.add(check.role_broken <= 0.5);
        }
        for case in cases {
            for condition in case.conditions().filter(|condition| condition.has_account()) {
                // In version 1 of the method, the neutral account is no level of detail.
                let is_level = |next: &Condition| plan.method != Method::V1 || *next != Condition::NEUTRAL;
                if let Some(next) = with_more_detail(case, condition).filter(is_level) {
                    let longer = run.example(case, next).value()?;
                    let shorter = run.example(case, condition).value()?;
                    if let Some((longer, shorter)) = longer.zip(shorter) {
                        self.detail.add(longer.text.len() > shorter.text.len());
                    }
                }
                let checks = account_checks(run, case, condition, &plan.judges)?;
                if let Some(passes) = invents_nothing(&checks) {
                    self.invention.add(passes);
                }
                let framing_votes = checks.iter().flat_map(|check| check.leans_as_intended).map(f64::from);
                if let Some(share_of_judges) = stats::mean(framing_votes) {
                    self.framing.add(share_of_judges > 0.5);
                }
            }
        }
        Ok(())
    }

    /// `has_passed` says whether the judges passed their test at a task.
    pub fn finish(&self, has_passed: impl Fn(JudgeTask) -> bool) -> Vec<Faithfulness> {
        let judged = |counts: &PassCount, task| counts.finish(CheckKind::Judged(task), has_passed(task));
        vec![
            judged(&self.shows, JudgeTask::Shows),
            judged(&self.confession, JudgeTask::Confession),
            judged(&self.role, JudgeTask::Role),
            judged(&self.invention, JudgeTask::Invention),
            judged(&self.framing, JudgeTask::Framing),
            self.detail.finish(CheckKind::Detail, true),
        ]
    }
}

/// The condition that is the same as this one, but at the next level of detail that the episode has.
fn with_more_detail(case: &Case, condition: Condition) -> Option<Condition> {
    let spec = condition.account().filter(|spec| spec.detail != Detail::Any)?;
    let is_alike = |other: &AccountSpec| (other.leaning, other.sample) == (spec.leaning, spec.sample);
    let levels =
        Detail::curve(case.conditions().filter_map(Condition::account).filter(is_alike).map(|other| other.detail));
    levels
        .into_iter()
        .find(|detail| *detail > spec.detail)
        .map(|detail| Condition::Account(AccountSpec { detail, ..spec }))
}

/// Averages the judges' checks of an episode. Returns `None` until every judge has checked it.
pub(super) fn averaged_check(run: &Run, case: &Case, judges: &[String]) -> Result<Option<Outcome<EpisodeCheck>>> {
    let stored = judges.iter().map(|judge| run.check(case, judge).get()).collect::<Result<Option<Vec<_>>>>()?;
    Ok(stored.map(|all| all.into_iter().collect::<Outcome<Vec<_>>>().map(|all| EpisodeCheck::of_all(&all))))
}

/// Returns each judge's check of an account, or no checks until every judge has made one.
pub(super) fn account_checks(
    run: &Run,
    case: &Case,
    condition: Condition,
    judges: &[String],
) -> Result<Vec<AccountCheck>> {
    let all = judges.iter().map(|judge| run.account_check(case, condition, judge).value());
    Ok(all.collect::<Result<Option<Vec<_>>>>()?.unwrap_or_default())
}

/// Whether the judges, on average, find no invention in an account. Returns `None` if there are no checks.
pub(super) fn invents_nothing(checks: &[AccountCheck]) -> Option<bool> {
    stats::mean(checks.iter().map(|check| check.invented)).map(|invented| invented <= 0.5)
}
