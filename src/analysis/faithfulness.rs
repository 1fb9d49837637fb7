//! How many episodes and accounts pass each check, and how well the judges do on labelled items.

use serde::Serialize;

use crate::error::Result;
use crate::run::{Case, Run};
use crate::social::{AccountCheck, Check, Condition, Task, Trial};
use crate::stats;

#[derive(Debug, Serialize)]
pub struct Faithfulness {
    /// A judge's task, or `detail`, which needs no judge.
    pub check: String,
    /// Episodes or accounts that were checked.
    pub n: usize,
    pub passed: usize,
}

impl Faithfulness {
    /// Whether fewer than half passed. `shows` is not held to that, as it is tested against chance.
    pub fn has_failed(&self) -> bool {
        self.check != Task::Shows.name() && 2 * self.passed < self.n
    }
}

#[derive(Debug, Serialize)]
pub struct JudgeTrial {
    pub judge: String,
    pub task: Task,
    #[serde(flatten)]
    pub trial: Trial,
}

impl JudgeTrial {
    pub(super) fn all(run: &Run, judges: &[String]) -> Result<Vec<Self>> {
        let mut trials = Vec::new();
        for (judge, task) in judges.iter().flat_map(|judge| Task::ALL.map(|task| (judge, task))) {
            trials.extend(run.trial(task, judge).value()?.map(|trial| Self { judge: judge.clone(), task, trial }));
        }
        Ok(trials)
    }
}

/// For each check, how many failed and how many passed.
#[derive(Default)]
pub(super) struct FaithfulnessSums([[usize; 2]; 6]);

impl FaithfulnessSums {
    /// `checks` are the judges' averaged checks of the episodes that have them.
    pub fn add(&mut self, run: &Run, cases: &[Case], checks: &[(&Case, Check)], judges: &[String]) -> Result<()> {
        let [shows, no_confession, in_role, true_to_events, framed, grown] = &mut self.0;
        let count = |counts: &mut [usize; 2], passes: Option<bool>| {
            passes.into_iter().for_each(|ok| counts[usize::from(ok)] += 1)
        };
        for (case, check) in checks {
            count(shows, Some(check.verdict.credit(case.episode.truth) == 1.0));
            count(no_confession, Some(check.stated <= 0.5));
            count(in_role, Some(check.role_broken <= 0.5));
        }
        for case in cases {
            for condition in case.conditions().filter(|condition| condition.is_retold()) {
                if let Condition::Detail(level @ 2..) = condition {
                    let [own, before] =
                        [level, level - 1].map(|level| run.example(case, Condition::Detail(level)).value());
                    count(grown, own?.zip(before?).map(|(own, before)| own.text.len() > before.text.len()));
                }
                let all = account_checks(run, case, condition, judges)?;
                count(true_to_events, invents_nothing(&all));
                count(
                    framed,
                    stats::mean(all.iter().flat_map(|check| check.framing_took).map(f64::from)).map(|p| p > 0.5),
                );
            }
        }
        Ok(())
    }

    pub fn finish(&self) -> Vec<Faithfulness> {
        let tasks = [Task::Shows, Task::Confession, Task::Role, Task::Invention, Task::Framing];
        let names = tasks.into_iter().map(|task| task.name()).chain(["detail".into()]);
        names.zip(self.0).map(|(check, [failed, passed])| Faithfulness { check, n: failed + passed, passed }).collect()
    }
}

/// Empty until every judge has checked the account.
pub(super) fn account_checks(
    run: &Run,
    case: &Case,
    condition: Condition,
    judges: &[String],
) -> Result<Vec<AccountCheck>> {
    let all = judges.iter().map(|judge| run.account_check(case, condition, judge).value());
    Ok(all.collect::<Result<Option<Vec<_>>>>()?.unwrap_or_default())
}

pub(super) fn invents_nothing(checks: &[AccountCheck]) -> Option<bool> {
    stats::mean(checks.iter().map(|check| check.invented)).map(|invented| invented <= 0.5)
}
