//! How many episodes and accounts pass each check, and how well the judges do on labelled items.

use serde::Serialize;

use crate::error::Result;
use crate::social::{AccountCheck, Check, Condition, Task, Trial};
use crate::stats;
use crate::study::run::{Case, Run};

#[derive(Debug, Serialize)]
pub struct Faithfulness {
    /// A judge's task, or `detail`, which needs no judge.
    pub check: String,
    /// Episodes or accounts that were checked.
    pub n: usize,
    pub passed: usize,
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

impl Faithfulness {
    /// `checks` are the judges' averaged checks of the episodes that have them.
    pub(super) fn all(run: &Run, cases: &[Case], checks: &[(&Case, Check)], judges: &[String]) -> Result<Vec<Self>> {
        let (mut true_to_events, mut framed, mut grown) = (Vec::new(), Vec::new(), Vec::new());
        for case in cases {
            for condition in case.conditions().filter(|condition| condition.is_retold()) {
                if let Condition::Detail(level @ 2..) = condition {
                    let [own, before] =
                        [level, level - 1].map(|level| run.example(case, Condition::Detail(level)).value());
                    grown.extend(own?.zip(before?).map(|(own, before)| own.text.len() > before.text.len()));
                }
                let all = account_checks(run, case, condition, judges)?;
                true_to_events.extend(invents_nothing(&all));
                framed.extend(
                    stats::mean(all.iter().flat_map(|check| check.framing_took).map(f64::from)).map(|p| p > 0.5),
                );
            }
        }
        let of_episodes =
            |passes: fn(&Case, &Check) -> bool| checks.iter().map(|(case, check)| passes(case, check)).collect();
        let outcomes: [(String, Vec<bool>); 6] = [
            (Task::Shows.name(), of_episodes(|case, check| check.verdict.credit(case.episode.truth) == 1.0)),
            (Task::Confession.name(), of_episodes(|_, check| check.stated <= 0.5)),
            (Task::Role.name(), of_episodes(|_, check| check.role_broken <= 0.5)),
            (Task::Invention.name(), true_to_events),
            (Task::Framing.name(), framed),
            ("detail".into(), grown),
        ];
        let count = |(check, all): (String, Vec<bool>)| Self {
            check,
            n: all.len(),
            passed: all.iter().filter(|ok| **ok).count(),
        };
        Ok(outcomes.into_iter().map(count).collect())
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
