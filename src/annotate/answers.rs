//! Every answer of every rater as a row, for an analysis of one's own.

use std::collections::{HashMap, HashSet};

use super::ledger::Assignment;
use crate::error::Result;
use crate::run::{Run, TwinSet};
use crate::social::{HumanTask, PASS};
use crate::store::Answer;

pub const COLUMNS: [&str; 8] = ["rater", "task", "episode", "question", "answer", "right", "seconds", "superseded"];

pub fn rows(run: &Run) -> Result<Vec<[String; COLUMNS.len()]>> {
    let mut assignments = run.annotations()?;
    assignments.retain(|assignment| !assignment.answers.is_empty());
    let episodes: HashSet<_> = assignments.iter().map(|assignment| &assignment.episode).collect();
    let is_answered = |set: &TwinSet| set.cases().any(|case| episodes.contains(&case.id));
    let plan = run.plan()?;
    let sets: Vec<_> =
        run.twin_sets(&plan)?.filter(|set| set.as_ref().map_or(true, is_answered)).collect::<Result<_>>()?;
    let cases: HashMap<_, _> = sets.iter().flat_map(TwinSet::cases).map(|case| (case.id.clone(), case)).collect();
    let mut rows = Vec::new();
    for assignment @ Assignment { rater, task, episode, answers, is_exported, assigned_at, .. } in &assignments {
        let case = cases.get(episode);
        let is_superseded = *task != HumanTask::Attention && !run.was_shown(assignment, case)?;
        for (question, &Answer { choice, answered_at }) in answers {
            let case = case.filter(|_| !is_superseded);
            let (answer, right) = match case.and_then(|case| Some((case, case.scenario.question.motives.get(choice)?)))
            {
                _ if *task == HumanTask::Attention => (String::new(), (choice == PASS).to_string()),
                _ if !HumanTask::GUESSES.contains(task) => {
                    (if choice == PASS { "yes" } else { "no" }.into(), String::new())
                }
                Some((case, motive)) => (motive.id.clone(), (motive == case.motive()).to_string()),
                // The options may have changed too.
                None => (format!("option {}", choice + 1), String::new()),
            };
            let seconds = if *is_exported { String::new() } else { (answered_at - assigned_at).max(0).to_string() };
            let [rater, episode, question] = [rater, episode, question].map(String::clone);
            rows.push([rater, task.to_string(), episode, question, answer, right, seconds, is_superseded.to_string()]);
        }
    }
    Ok(rows)
}
