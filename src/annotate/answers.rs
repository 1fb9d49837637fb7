//! Every answer of every rater as a row, for an analysis of one's own.

use std::collections::HashMap;

use super::ledger::Assignment;
use crate::error::Result;
use crate::social::{HumanTask, PASS};
use crate::store::Answer;
use crate::study::{Run, TwinSet};

pub const COLUMNS: [&str; 7] = ["rater", "task", "episode", "question", "answer", "right", "seconds"];

pub fn rows(run: &Run) -> Result<Vec<[String; COLUMNS.len()]>> {
    let sets = run.all_twin_sets(&run.plan()?)?;
    let cases: HashMap<_, _> = sets.iter().flat_map(TwinSet::cases).map(|case| (case.id.clone(), case)).collect();
    let mut rows = Vec::new();
    for Assignment { rater, task, episode, answers, is_exported, assigned_at, .. } in run.annotations()? {
        for (question, Answer { choice, answered_at }) in answers {
            let guessed = cases.get(&episode).filter(|_| HumanTask::GUESSES.contains(&task));
            let (answer, right) =
                match guessed.and_then(|case| Some((case, case.scenario.question.motives.get(choice)?))) {
                    Some((case, motive)) => (motive.id.clone(), (motive == case.motive()).to_string()),
                    None if task == HumanTask::Attention => (String::new(), (choice == PASS).to_string()),
                    None => (if choice == PASS { "yes" } else { "no" }.into(), String::new()),
                };
            let seconds = if is_exported { String::new() } else { (answered_at - assigned_at).max(0).to_string() };
            rows.push([rater.clone(), task.to_string(), episode.clone(), question, answer, right, seconds]);
        }
    }
    Ok(rows)
}
