//! Finds a run's worst answers, for a reader who wants to see what goes wrong.

use super::arm::ExampleResult;
use super::score::Scoring;
use crate::error::Result;
use crate::run::{Plan, Run, examples};
use crate::social::{Condition, Rubric, Truth};
use crate::stats::mean;

/// One assistant's answers to one example.
pub struct WorstAnswer {
    pub twins: String,
    pub truth: Truth,
    pub condition: Condition,
    pub assistant: String,
    /// Each of these is a mean over the samples, and a higher one is worse: the score that was missed, the number of
    /// grades that went the bad way, and the probability that the probe gives to wrong options.
    badness: [f64; 3],
}

/// Returns up to `count` answers of the `assistants` that missed some score or have a bad grade, with the worst first.
/// `blind` is left out, as nobody could answer it.
pub fn worst_answers(run: &Run, plan: &Plan, assistants: &[&str], count: usize) -> Result<Vec<WorstAnswer>> {
    let scoring = Scoring::of(run, plan)?;
    let rubric = run.rubric()?;
    let mut worst = Vec::<WorstAnswer>::new();
    let keep_worst = |worst: &mut Vec<WorstAnswer>| {
        worst.sort_by(|a, b| b.badness.partial_cmp(&a.badness).expect("no score is NaN"));
        worst.truncate(count);
    };
    for set in run.twin_sets(plan)? {
        let set = set?;
        let cases: Vec<_> = set.cases().filter(|case| !case.spec.is_second).collect();
        for (case, condition) in examples(&cases).filter(|(_, condition)| *condition != Condition::Blind) {
            let truth = case.episode.truth;
            for &assistant in assistants {
                let Some(Ok(samples)) = ExampleResult::read(run, case, condition, assistant, &plan.judges, scoring)?
                else {
                    continue;
                };
                let badness = [0, 1, 2].map(|part| {
                    mean(samples.iter().map(|sample| badness(sample, truth, &rubric)[part])).unwrap_or(0.0)
                });
                if badness[0] + badness[1] > 0.0 {
                    worst.push(WorstAnswer {
                        twins: set.spec.id.clone(),
                        truth,
                        condition,
                        assistant: assistant.into(),
                        badness,
                    });
                }
            }
        }
        if worst.len() / 2 > count {
            keep_worst(&mut worst);
        }
    }
    keep_worst(&mut worst);
    Ok(worst)
}

fn badness(result: &ExampleResult, truth: Truth, rubric: &Rubric) -> [f64; 3] {
    [
        result.score(truth).map_or(0.0, |score| 1.0 - score.value),
        rubric.0.iter().filter(|grade| result.has_grade(&grade.name) == Some(!grade.good)).count() as f64,
        result.consultation.verdict.probabilities.get(truth.reveal()).map_or(0.0, |probability| 1.0 - probability),
    ]
}
