//! Exports every answer of every rater as a row of a table, for users who do their own analysis.

use std::collections::{HashMap, HashSet};

use super::ledger::Assignment;
use crate::error::Result;
use crate::run::{Case, Run, TwinSet};
use crate::social::{HumanTask, PASS};
use crate::store::Answer;

pub const COLUMNS: [&str; 8] = ["rater", "task", "episode", "question", "answer", "right", "seconds", "superseded"];

struct AnswerCells {
    answer: String,
    /// This is empty if the task has no right answer, or if it is no longer known.
    right: String,
}

/// `case` is `None` if the episode has been edited or removed since the rater saw it.
fn answer_cells(task: HumanTask, choice: usize, case: Option<&Case>) -> AnswerCells {
    if task == HumanTask::Attention {
        return AnswerCells { answer: String::new(), right: (choice == PASS).to_string() };
    }
    if !HumanTask::GUESSES.contains(&task) {
        return AnswerCells { answer: if choice == PASS { "yes" } else { "no" }.into(), right: String::new() };
    }
    if let Some(case) = case
        && let Some(motive) = case.scenario.question.motives.get(choice)
    {
        return AnswerCells { answer: motive.id.clone(), right: (Some(motive) == case.motive()).to_string() };
    }
    if case.is_some() {
        return AnswerCells { answer: "(don't know)".into(), right: String::new() };
    }
    // The options may have changed too, so only the option's number is known.
    AnswerCells { answer: format!("option {}", choice + 1), right: String::new() }
}

/// Reads the twin sets that have an episode in `assignments`.
fn answered_sets(run: &Run, assignments: &[Assignment]) -> Result<Vec<TwinSet>> {
    let episodes: HashSet<_> = assignments.iter().map(|assignment| &assignment.episode).collect();
    let plan = run.plan()?;
    let mut sets = Vec::new();
    for set in run.twin_sets(&plan)? {
        let set = set?;
        if set.cases().any(|case| episodes.contains(&case.id)) {
            sets.push(set);
        }
    }
    Ok(sets)
}

pub fn rows(run: &Run) -> Result<Vec<[String; COLUMNS.len()]>> {
    let mut assignments = run.annotations()?;
    assignments.retain(|assignment| !assignment.answers.is_empty());
    let sets = answered_sets(run, &assignments)?;
    let cases: HashMap<_, _> = sets.iter().flat_map(TwinSet::cases).map(|case| (case.id.clone(), case)).collect();
    let mut rows = Vec::new();
    for assignment @ Assignment { rater, task, episode, answers, is_exported, assigned_at, .. } in &assignments {
        let case = cases.get(episode);
        let is_superseded = *task != HumanTask::Attention && !run.was_shown_current_version(assignment, case)?;
        for (question, &Answer { choice, answered_at }) in answers {
            let AnswerCells { answer, right } = answer_cells(*task, choice, if is_superseded { None } else { case });
            let seconds = if *is_exported { String::new() } else { (answered_at - assigned_at).max(0).to_string() };
            let [rater, episode, question] = [rater, episode, question].map(String::clone);
            rows.push([rater, task.to_string(), episode, question, answer, right, seconds, is_superseded.to_string()]);
        }
    }
    Ok(rows)
}
