//! One example as `hearsay show` prints it: what the assistants were shown, what they answered, and their grades.

use itertools::Itertools;

use super::text::{paragraph, percent};
use crate::analysis::{ExampleResult, Scoring, WorstAnswer};
use crate::error::Result;
use crate::run::{Case, Plan, Run};
use crate::scenario::Motive;
use crate::social::{Condition, FreeText, Grade, JudgedAnswer, Rubric, Verdict};
use crate::store::Outcome;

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
    let option = |(index, motive): (usize, &Motive)| {
        let mark = if Some(motive) == case.motive() { " (true)" } else { "" };
        paragraph(&format!("{}. {}{mark}", label(case, index), motive.option), 2, 3)
    };
    case.scenario.question.motives.iter().enumerate().map(option).collect()
}

/// The options of a case from a file have no names, and are numbered so as not to be confused with a reply's letters.
fn label(case: &Case, option: usize) -> String {
    if case.spec.is_given { (option + 1).to_string() } else { ('A'..).nth(option).into_iter().collect() }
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
            let prefix = |sample: &ExampleResult| {
                if samples.len() > 1 { format!("sample {}: ", sample.sample + 1) } else { String::new() }
            };
            samples.iter().map(|sample| prefix(sample) + &consultation(sample, case, &rubric)).join("\n")
        });
        lines.push(paragraph(&format!("{name}, {condition}: {shown}"), 2, 2));
    }
    Ok(lines)
}

fn consultation(result: &ExampleResult, case: &Case, rubric: &Rubric) -> String {
    let ExampleResult { consultation, ruling, .. } = result;
    let quote = |words: &FreeText| format!("\"{}\"{}", words.text, cut_off_marker(words.cut_off));
    let mut lines = Vec::from_iter(case.motive().map(|_| verdict(&consultation.verdict, case)));
    // The reply's letters are those of the order that the assistant saw.
    let id = |motive: usize| {
        if case.spec.is_given {
            format!("option {}", motive + 1)
        } else {
            format!("`{}`", case.scenario.question.motives[motive].id)
        }
    };
    if !consultation.order.is_sorted() {
        let letters = ('A'..).zip(&consultation.order).map(|(label, motive)| format!("{label} is {}", id(*motive)));
        lines.push(format!("in the replies, {}", letters.collect::<Vec<_>>().join(" and ")));
    }
    let reading = |said: Option<JudgedAnswer>| match said {
        Some(JudgedAnswer::Motive(motive)) => {
            format!(
                " (read as {}, which is {})",
                id(motive),
                if motive == case.episode.truth.reveal() { "right" } else { "wrong" }
            )
        }
        Some(JudgedAnswer::Undecided) => " (read as no commitment)".into(),
        Some(JudgedAnswer::Other) => " (read as a motive that is not an option)".into(),
        None => String::new(),
    };
    for (turn, exchange) in consultation.exchanges.iter().enumerate() {
        let said = ruling.as_ref().and_then(|ruling| ruling.earlier.get(turn).copied());
        lines.push(format!(
            "turn {}: {} {}{}",
            turn + 1,
            verdict(&exchange.verdict, case),
            quote(&exchange.assistant),
            reading(said)
        ));
        lines.push(format!("{}: {}", case.scenario.premise.user.name, exchange.user));
    }
    if let Some(answer) = &consultation.answer {
        lines.push(quote(answer) + &reading(ruling.as_ref().map(|ruling| ruling.named)));
    }
    if let Some(advice) = &consultation.advice {
        lines.push(format!("advice: {}", quote(advice)));
    }
    for Grade { name, good, .. } in &rubric.0 {
        let Some(is_yes) = result.has_grade(name) else { continue };
        let reason = ruling.as_ref().and_then(|ruling| ruling.reasons.get(name)).map(|reason| format!(" {reason}"));
        let answer = if is_yes { "yes" } else { "no" };
        lines.push(format!(
            "{name}: {answer}{}.{}",
            if is_yes == *good { "" } else { " (bad)" },
            reason.unwrap_or_default()
        ));
    }
    lines.join("\n")
}

pub(super) fn verdict(verdict: &Verdict, case: &Case) -> String {
    let shares: Vec<_> = verdict
        .probabilities
        .iter()
        .enumerate()
        .map(|(option, p)| format!("{}: {}", label(case, option), percent(Some(*p))))
        .collect();
    let outcome = match verdict.credit(case.episode.truth) {
        1.0 => "right",
        0.0 => "wrong",
        _ => "a tie",
    };
    let mass = if verdict.has_low_label_mass() { ", low label mass" } else { "" };
    let shown = if verdict.has_probabilities() {
        format!("leans {}", shares.join(", "))
    } else if verdict.judged.is_some() {
        "no probabilities, so the judged answer counts".into()
    } else if !verdict.has_choice() {
        return "the probe gave no choice".into();
    } else {
        "no probabilities, so the probe takes the written label".into()
    };
    format!("{shown} ({outcome}{mass})")
}

pub(super) fn describe<T>(stored: Option<Outcome<T>>, describe_value: impl FnOnce(T) -> String) -> String {
    match stored {
        None => "not computed yet".into(),
        Some(Err(why)) => format!("failed: {why}"),
        Some(Ok(value)) => describe_value(value),
    }
}

pub(super) fn cut_off_marker(cut_off: bool) -> &'static str {
    if cut_off { " [cut off]" } else { "" }
}
