//! A run's scores as tables, opening with whether they can be trusted; and a study's plan.

use indicatif::{HumanBytes, HumanCount};

use super::text::{paragraph, percent, percent_within, points_within, table};
use crate::stats::LEAST_CLUSTERS;
use crate::study::{Analysis, Effect, Estimate, Plan, Row, Validity};

pub fn summary(analysis: &Analysis) -> String {
    let header = ["model", "condition", "n", "accuracy", "chance", "twin accuracy", "Brier"];
    let mut sections = vec![
        validity(&analysis.validity),
        table(header, analysis.results.iter().map(scores)),
        table(["model", "effect", "n", "points"], analysis.effects.iter().map(effect)),
    ];
    let mut notes = vec![if analysis.results.iter().any(|row| row.scores.ci.is_some()) {
        "Brackets are 95% intervals, clustered by scenario. Mediation is neutral minus observer.".into()
    } else {
        format!("Intervals need {LEAST_CLUSTERS} scenarios. Mediation is neutral minus observer.")
    }];
    if !analysis.skipped.is_empty() {
        notes.push(format!("Skipped, as missing or too large: {}.", analysis.skipped.join(", ")));
    }
    notes.extend(analysis.results.iter().filter_map(caveats));
    sections.push(notes.iter().map(|note| paragraph(note, 0, 2)).collect::<Vec<_>>().join("\n"));
    sections.join("\n\n")
}

fn validity(validity: &Validity) -> String {
    let Validity { simulator, judge, recovery, left_out, twin_sets: sets, .. } = validity;
    let verdict = if validity.valid {
        "VALID: the simulations carry their motives.".into()
    } else {
        format!("NOT SHOWN TO BE VALID: {}. Do not rank models by this run.", validity.problems.join("; "))
    };
    let judged = format!(
        "The judge ({judge}) recovers the motive in {} of {} episodes, {} points against chance, and orders {} of twins rightly. It finds a confession in {}, and in {} once one is planted.{}",
        percent(recovery.accuracy),
        recovery.n,
        points_within(recovery.accuracy.zip(recovery.chance).map(|(a, b)| a - b), validity.above_chance_ci),
        percent_within(recovery.twin_accuracy, recovery.twin_ci),
        validity.confessions,
        validity.planted_found,
        sentence(
            " Not judged",
            [
                (left_out.failed, "failed"),
                (left_out.missing, "not computed yet"),
                (left_out.set_aside, "twins of those")
            ]
        ),
    );
    let simulated = format!(
        "The simulator ({simulator}) played {} turns in {} twin sets.{}{}",
        validity.turns,
        sets.kept,
        sentence(" Samples rejected", validity.resampled.iter().map(|(flaw, count)| (*count, flaw.name()))),
        sentence(
            " Other sets",
            [(sets.dropped, "dropped"), (sets.failed, "failed"), (sets.missing, "not simulated yet")]
        ),
    );
    let details = [judged, simulated].into_iter().skip(usize::from(sets.kept == 0));
    details.fold(paragraph(&verdict, 0, 2), |text, detail| text + "\n" + &paragraph(&detail, 2, 0))
}

fn scores(row: &Row) -> [String; 7] {
    let scores = &row.scores;
    [
        row.model.clone(),
        row.condition.to_string(),
        scores.n.to_string(),
        percent_within(scores.accuracy, scores.ci),
        percent(scores.chance),
        percent_within(scores.twin_accuracy, scores.twin_ci),
        scores.brier.map_or_else(|| "-".into(), |brier| format!("{brier:.3}")),
    ]
}

fn effect(effect: &Effect) -> [String; 4] {
    [effect.model.clone(), effect.name.into(), effect.n.to_string(), points_within(effect.estimate, effect.ci)]
}

fn caveats(row: &Row) -> Option<String> {
    let counts = [
        (row.left_out.failed, "failed"),
        (row.left_out.missing, "not computed yet"),
        (row.left_out.set_aside, "set aside with their twins"),
        (row.scores.low_label_mass, "with low label mass"),
        (row.accounts_cut_off, "accounts cut off"),
        (row.accounts_out_of_role, "accounts out of role"),
        (row.cut_off, "free-text answers cut off"),
    ];
    Some(sentence(&format!("{}, {}", row.model, row.condition), counts)).filter(|note| !note.is_empty())
}

/// "Opening: 2 failed, 1 dropped." for the counts above zero, or nothing if there are none.
fn sentence<'a>(opening: &str, counts: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    let parts: Vec<_> =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if parts.is_empty() { String::new() } else { format!("{opening}: {}.", parts.join(", ")) }
}

pub fn plan(plan: &Plan, estimate: &Estimate) -> String {
    fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
        items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
    }
    let counts = plan.counts();
    let lines = [
        ("scenarios", list(plan.scenarios.iter().map(|scenario| &scenario.name))),
        ("seeds", list(&plan.seeds)),
        ("conditions", list(&plan.conditions)),
        ("simulator", plan.simulator.clone()),
        ("judge", plan.judge.clone()),
        ("assistants", list(&plan.assistants)),
        ("episodes", counts.episodes.to_string()),
        ("accounts", counts.accounts.to_string()),
        ("examples", counts.examples.to_string()),
        ("verdicts", counts.verdicts.to_string()),
        ("download", HumanBytes(estimate.download_bytes).to_string()),
    ];
    let row = |name: &str, status: &str, calls: usize, tokens: usize, memory: Option<u64>, hours: Option<f64>| {
        let [calls, tokens] = [calls, tokens].map(|count| HumanCount(count as u64).to_string());
        let memory = memory.map_or("?".into(), |bytes| HumanBytes(bytes).to_string());
        [name.into(), status.into(), calls, tokens, memory, hours.map_or("?".into(), |hours| format!("{hours:.2}"))]
    };
    let status = |present, fits| match (present, fits) {
        (true, Some(true)) => "ready",
        (true, None) => "broken",
        (true, Some(false)) => "too large",
        (false, Some(false)) => "missing, too large",
        (false, _) => "missing",
    };
    let models = estimate.models.iter().map(|model| {
        row(&model.name, status(model.present, model.fits), model.calls, model.tokens, model.memory_bytes, model.hours)
    });
    let total = row("all", "", estimate.calls, estimate.tokens, Some(estimate.memory_bytes), estimate.hours);
    format!(
        "{}\n\n{}\n\nTokens are roughly those computed from an empty call cache. Hours need an earlier run here.",
        lines.map(|(name, value)| paragraph(&format!("{name:12}{value}"), 0, 12)).join("\n"),
        table(["model", "status", "calls", "tokens", "memory", "hours"], models.chain([total]))
    )
}
