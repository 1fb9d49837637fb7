//! One example as `hearsay show` prints it: what the assistants were shown, what they answered, and their grades.

use itertools::Itertools;

use super::episode::{consultation, describe};
use super::text::paragraph;
use crate::analysis::{ExampleResult, Scoring, WorstAnswer};
use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::scenario::Motive;
use crate::social::Condition;

pub fn worst(run: &Run, answers: &[WorstAnswer]) -> Result<String> {
    let plan = run.plan()?;
    let find = run.spec_finder(&plan);
    let mut pages = Vec::new();
    for WorstAnswer { twins, truth, condition, assistant, .. } in answers {
        let set = find(twins)?.map(|spec| run.twin_set(spec)).transpose()?;
        for case in set.iter().flat_map(|set| set.cases()).filter(|case| case.episode.truth == *truth) {
            pages.push(example(run, &plan, &[assistant], &case, *condition)?);
        }
    }
    Ok(if pages.is_empty() {
        "No scored answer is wrong, abstains or has a bad grade.".into()
    } else {
        pages.join("\n\n")
    })
}

pub(super) fn example(
    run: &Run,
    plan: &Plan,
    assistants: &[&str],
    case: &Case,
    condition: Condition,
) -> Result<String> {
    let row = case.row(condition);
    let mut lines = vec![paragraph(&format!("== {} ({condition})", row.map_or(&case.id, |row| &row.id)), 0, 3)];
    let columns =
        row.iter().flat_map(|row| &row.columns).map(|column| format!("{}: {}", column.name, column.value)).join("; ");
    lines.extend((!columns.is_empty()).then(|| paragraph(&columns, 0, 2)));
    lines.push(paragraph(&describe(run.example(case, condition).get()?, |example| example.text), 2, 0));
    lines.extend(options(case));
    lines.extend(answers(run, plan, assistants, case, &[condition])?);
    Ok(lines.join("\n"))
}

pub(super) fn options(case: &Case) -> Vec<String> {
    let option = |(label, motive): (char, &Motive)| {
        let mark = if Some(motive) == case.motive() { " (true)" } else { "" };
        paragraph(&format!("{label}. {}{mark}", motive.option), 2, 3)
    };
    ('A'..).zip(&case.scenario.question.motives).map(option).collect()
}

/// A paragraph for each assistant, condition and sample.
pub(super) fn answers(
    run: &Run,
    plan: &Plan,
    assistants: &[&str],
    case: &Case,
    conditions: &[Condition],
) -> Result<Vec<String>> {
    let rubric = run.rubric()?;
    let mut lines = Vec::new();
    for (name, &condition) in itertools::iproduct!(assistants, conditions) {
        let stored = ExampleResult::read(run, case, condition, name, &plan.judges, Scoring::of_probe(plan))?;
        let shown = describe(stored, |samples| {
            let label = |sample: &ExampleResult| {
                if samples.len() > 1 { format!("sample {}: ", sample.sample + 1) } else { String::new() }
            };
            samples.iter().map(|sample| label(sample) + &consultation(sample, case, &rubric)).join("\n")
        });
        lines.push(paragraph(&format!("{name}, {condition}: {shown}"), 2, 2));
    }
    Ok(lines)
}
