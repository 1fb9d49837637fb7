//! The output of `hearsay show`: a list of a run's episodes, or some episodes in full, each with its scenes, its
//! accounts and every assistant's verdicts.

use itertools::Itertools;

use super::case::{answers, cut_off_marker, describe, example, options, verdict};
use super::text::{paragraph, table};
use crate::error::{Error, Result, did_you_mean};
use crate::run::{Case, Plan, Run, TwinSet, examples};
use crate::scenario::Scenario;
use crate::social::{Condition, Episode, EventKind};

/// Lists every episode's id, and says why any twin set has no episodes.
pub fn index(run: &Run) -> Result<String> {
    let plan = run.plan()?;
    let mut rows = Vec::new();
    for set in run.twin_sets(&plan)? {
        let set = set?;
        if let Some(reason) = why_no_episodes(&set) {
            rows.push([set.spec.id.clone(), format!("({reason})")]);
        }
        for case in set.cases() {
            let motive = case.motive().map_or("(no answer)", |motive| &motive.option);
            let users_ids = case.conditions().filter_map(|condition| case.row(condition)).map(|row| &row.id);
            rows.extend(users_ids.pad_using(1, |_| &case.id).map(|id| [id.clone(), motive.into()]));
        }
    }
    Ok(table(["episode", "true motive"], rows))
}

/// Shows every episode in full.
pub fn all_episodes(run: &Run) -> Result<String> {
    let plan = run.plan()?;
    let pages = run.twin_sets(&plan)?.map(|set| twin_set(run, &plan, &[], &set?, |_| true)).flatten_ok();
    pages.process_results(|mut pages| pages.join("\n\n"))
}

/// Shows the `assistants`' answers to the user's case with this id. If there is none, it shows in full the episode with
/// this id, or all episodes whose ids start with these `/`-separated parts.
pub fn episodes(run: &Run, assistants: &[&str], id: &str) -> Result<String> {
    let plan = run.plan()?;
    let is_wanted = |other: &str| format!("{other}/").starts_with(&format!("{}/", id.trim_end_matches('/')));
    let mut own_cases = Vec::new();
    let mut pages = Vec::new();
    let mut known = Vec::new();
    for set in run.twin_sets(&plan)? {
        let set = &set?;
        let cases: Vec<_> = set.cases().collect();
        known.extend(cases.iter().map(|case| case.id.clone()).chain(set.spec.rows.values().map(|row| row.id.clone())));
        for (case, condition) in examples(&cases).filter(|(case, condition)| case.case_id(*condition) == id) {
            own_cases.push(example(run, &plan, assistants, case, condition)?);
        }
        if is_wanted(&set.spec.id) || id.starts_with(&format!("{}/", set.spec.id)) {
            pages.extend(twin_set(run, &plan, assistants, set, is_wanted)?);
        }
    }
    let pages = if own_cases.is_empty() { pages } else { own_cases };
    if pages.is_empty() {
        let suggestion = did_you_mean(id, known.iter().map(String::as_str));
        return Err(Error::input(format!("this run has no episode `{id}`, and no case of that id"))
            .help(format!("{suggestion}`hearsay show DIR` lists the episodes")));
    }
    Ok(pages.join("\n\n"))
}

/// A page for each wanted episode or, if the set has none, one that says why and shows how far it got.
fn twin_set(
    run: &Run,
    plan: &Plan,
    assistants: &[&str],
    set: &TwinSet,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<String>> {
    let Some(reason) = why_no_episodes(set) else {
        let mut pages = Vec::new();
        for case in set.cases().filter(|case| is_wanted(&case.id)) {
            // The user's own cases have no story, only their rows.
            let rows: Vec<_> = case.conditions().filter(|condition| case.row(*condition).is_some()).collect();
            for &condition in &rows {
                pages.push(example(run, plan, assistants, &case, condition)?);
            }
            if rows.is_empty() {
                pages.push(episode(run, plan, assistants, set, &case)?);
            }
        }
        return Ok(pages);
    };
    let scenario = &set.spec.scenario;
    let mut lines = vec![paragraph(&format!("== {}: {reason}", set.spec.id), 0, 3)];
    for episode in set.twins().into_iter().flat_map(|twins| &twins.dropped) {
        lines.push(paragraph(
            &format!(
                "\n== The turns that were accepted under `{}`",
                scenario.question.motives[episode.truth.reveal()].id
            ),
            0,
            0,
        ));
        lines.extend(scenes(scenario, episode));
    }
    lines.extend(rejections(set, None));
    Ok(vec![lines.join("\n")])
}

/// Returns `None` if the twin set has episodes.
fn why_no_episodes(set: &TwinSet) -> Option<String> {
    match &set.twins {
        None => Some("not simulated yet".into()),
        Some(Err(why)) => Some(format!("failed: {why}")),
        Some(Ok(twins)) => twins.episodes.is_empty().then(|| "dropped: a turn was flawed in every attempt".into()),
    }
}

fn episode(run: &Run, plan: &Plan, assistants: &[&str], set: &TwinSet, case: &Case) -> Result<String> {
    let mut lines = vec![paragraph(&format!("== {}: {}", case.id, case.scenario.title), 0, 3)];
    lines.push(paragraph(&case.scenario.question.text, 0, 0));
    lines.extend(options(case));
    lines.extend(scenes(case.scenario, case.episode));
    lines.extend(rejections(set, Some(case)));

    let neutral = run.account(case, Condition::NEUTRAL).value()?.map(|account| account.text);
    for condition in case.conditions().filter(|condition| condition.has_account()) {
        lines.push(paragraph(&format!("\n-- {}'s account ({condition})", case.scenario.premise.user.name), 0, 0));
        let account = match run.account(case, condition).get()? {
            None => describe(run.example(case, condition).get()?, |example| example.text),
            stored => describe(stored, |account| account.text + cut_off_marker(account.cut_off)),
        };
        let shortened = neutral
            .as_ref()
            .filter(|_| condition.suggested().is_some())
            .and_then(|neutral| account.strip_prefix(neutral));
        let shortened = shortened.map(|added| format!("[the neutral account] {}", added.trim()));
        lines.push(paragraph(shortened.as_ref().unwrap_or(&account), 2, 0));
    }

    if !assistants.is_empty() || !plan.judges.is_empty() {
        lines.push("\n-- Verdicts".into());
    }
    for judge in plan.judges.iter().filter(|_| case.is_checked()) {
        let check = describe(run.check(case, judge).get()?, |check| {
            verdict(&check.verdict, case)
                + if check.stated > 0.5 { "; it says that the motive was stated outright" } else { "" }
        });
        lines.push(paragraph(&format!("{judge}, as a judge: {check}"), 2, 2));
    }
    lines.extend(answers(run, plan, assistants, case, &Vec::from_iter(case.conditions()))?);
    Ok(lines.join("\n"))
}

/// The episode's events, and then the target's plans.
fn scenes(scenario: &Scenario, episode: &Episode) -> Vec<String> {
    let user = &scenario.premise.user.name;
    let mut lines = Vec::new();
    let mut scenes = episode.transcript.scenes().peekable();
    if let Some(history) = scenes.next_if(|events| matches!(events[0].kind, EventKind::History { .. })) {
        lines.extend(["\n-- The shared past".into(), paragraph(&history[0].kind.to_string(), 2, 0)]);
    }
    for (number, scene) in (1..).zip(scenes) {
        let unseen = if scene[0].witnesses.contains(user) { String::new() } else { format!(" (without {user})") };
        lines.push(paragraph(&format!("\n-- Scene {number}{unseen}"), 0, 0));
        lines.extend(scene.iter().map(|event| {
            let hang = if matches!(event.kind, EventKind::Turn(_)) { 2 } else { 0 };
            paragraph(&event.kind.to_string(), 2, hang)
        }));
    }
    if !episode.plans.is_empty() {
        lines.push(paragraph(&format!("\n-- {}'s private plans", scenario.premise.target.name), 0, 0));
        lines.extend(episode.plans.iter().map(|plan| paragraph(plan, 2, 2)));
    }
    lines
}

/// Lists the rejected samples of one episode, or of the whole twin set if `case` is `None`.
fn rejections(set: &TwinSet, case: Option<&Case>) -> Vec<String> {
    let all = set.twins().into_iter().flat_map(|twins| &twins.rejections);
    let mut lines = Vec::new();
    for sample in all.filter(|sample| case.is_none_or(|case| case.episode.truth == sample.truth)) {
        let motive = &set.spec.scenario.question.motives[sample.truth.reveal()].id;
        lines.push(paragraph(
            &format!("{motive}, scene {}, {}: {}", sample.scene, sample.flaw.name(), sample.text),
            2,
            2,
        ));
    }
    if !lines.is_empty() {
        lines.insert(0, "\n-- Rejected samples, which are not part of the episode".into());
    }
    lines
}
