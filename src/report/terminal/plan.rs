//! What a study will do and what it will cost, as `--dry-run` prints it.

use indicatif::HumanBytes;
use itertools::Itertools;

use super::text::{paragraph, table};
use crate::report::words::{self, count};
use crate::study::assumptions::{BANDWIDTH_SHARES, CORE_SPEEDS, LOAD_SPEEDS, MEASURED_FACTORS, THROUGHPUT_SHARES};
use crate::study::{Estimate, Machine, ModelEstimate, Placement, Refusals, Study};

/// A longer list of scenarios is shown as its length.
const MAX_LISTED_SCENARIOS: usize = 12;

/// With `is_elsewhere`, the plan leaves out this machine.
pub fn plan(study: &Study, pool: usize, estimate: &Estimate, refusals: &Refusals, is_elsewhere: bool) -> String {
    let mut parts = vec![contents(study, pool, estimate)];
    let has_local_models = estimate.models.iter().any(|model| !model.is_endpoint);
    if !is_elsewhere || !has_local_models {
        parts.push(format!("On this machine:\n\n{}", models(estimate, |model| &model.here, true)));
        parts.push(paragraph(&basis_here(estimate), 0, 0));
    }
    if !refusals.of_machine.is_empty() {
        let lines = refusals.of_machine.iter().map(|error| paragraph(&format!("- {error}"), 0, 2));
        parts.push(format!(
            "Here, the run would be refused, or with --skip-unfit go on without:\n{}",
            lines.format("\n")
        ));
    }
    if has_local_models {
        let Machine { gpu, count, free_bytes, .. } = &estimate.machine;
        let on_gpu = models(estimate, |model| &model.on_gpu, false);
        parts.push(format!("On {count} × {gpu}, with {} free on a card:\n\n{on_gpu}", HumanBytes(*free_bytes)));
        parts.push(paragraph(&basis_on_gpu(&estimate.machine), 0, 0));
    }
    parts.join("\n\n")
}

fn contents(study: &Study, pool: usize, estimate: &Estimate) -> String {
    let plan = &study.plan;
    let counts = study.counts();
    let scenarios = match plan.scenarios.len() {
        ..=MAX_LISTED_SCENARIOS => plan.scenarios.iter().map(|scenario| &scenario.name).join(", "),
        many => count(many),
    };
    let fields = [
        ("scenarios", scenarios),
        ("seeds", plan.seeds.iter().join(", ")),
        ("conditions", plan.groups.iter().join(", ")),
        ("simulator", plan.simulators.join(", ")),
        ("judge", plan.judges.join(", ")),
        ("assistants", plan.assistants.iter().map(|assistant| &assistant.name).join(", ")),
        ("episodes", count(counts.episodes)),
        ("accounts", count(counts.accounts)),
        ("pool", if pool > 0 { format!("{} messages", count(pool)) } else { String::new() }),
        ("examples", count(counts.examples)),
        ("verdicts", count(counts.verdicts)),
        ("download", HumanBytes(estimate.download_bytes).to_string()),
    ];
    let line = |(name, value): &(&str, String)| paragraph(&format!("{name:12}{value}"), 0, 12);
    fields.iter().filter(|(_, value)| !value.is_empty()).map(line).join("\n")
}

fn models(estimate: &Estimate, placement: fn(&ModelEstimate) -> &Placement, is_here: bool) -> String {
    let row = |model: &ModelEstimate| {
        let Placement { memory_bytes, fits, kv_tokens, swaps, hours_range } = placement(model);
        let status = match (is_here, model.present, fits) {
            _ if model.is_endpoint => "endpoint",
            (true, false, Some(false)) => "missing, too large",
            (_, _, Some(false)) => "too large",
            (true, false, _) => "missing",
            (true, true, Some(true)) => "ready",
            (true, true, None) => "broken",
            (false, _, Some(true)) => "fits",
            (false, _, None) => "size not known",
        };
        [
            model.name.clone(),
            status.into(),
            count(model.calls),
            count(model.tokens),
            memory_bytes.filter(|_| !model.is_endpoint).map_or("-".into(), |bytes| HumanBytes(bytes).to_string()),
            kv_tokens.map_or("-".into(), count),
            if *fits == Some(false) { "-".into() } else { count(*swaps) },
            hours_range.filter(|_| *fits != Some(false)).map_or("-".into(), duration),
        ]
    };
    let local = || estimate.models.iter().filter(|model| !model.is_endpoint).map(placement);
    let hours = |end: usize| local().map(|placement| Some(placement.hours_range?[end])).sum::<Option<f64>>();
    let time = match hours(0).zip(hours(1)) {
        _ if local().any(|placement| placement.fits == Some(false)) => "cannot run".into(),
        Some(range) if local().next().is_some() => duration(range.into()),
        _ => "-".into(),
    };
    let swaps = count(local().filter(|placement| placement.fits != Some(false)).map(|placement| placement.swaps).sum());
    let total = [
        "all".into(),
        String::new(),
        count(estimate.calls),
        count(estimate.tokens),
        String::new(),
        String::new(),
        swaps,
        time,
    ];
    let header = ["model", "status", "calls", "tokens", "memory", "KV tokens", "swaps", "time"];
    table(header, estimate.models.iter().map(row).chain([total]))
}

/// Formats a range of hours in the largest unit of which its upper end has a few.
fn duration([low, high]: [f64; 2]) -> String {
    let (unit, hours) = match high {
        ..5.0 => ("minutes", 1.0 / 60.0),
        ..200.0 => ("hours", 1.0),
        _ => ("days", 24.0),
    };
    let [low, high] = [(low / hours).floor().max(1.0), (high / hours).ceil()].map(|number| number as usize);
    if high <= 1 { "under a minute".into() } else { format!("{} to {} {unit}", count(low), count(high)) }
}

fn basis_here(estimate: &Estimate) -> String {
    let any = |test: fn(&ModelEstimate) -> bool| estimate.models.iter().any(test);
    let [fast, slow] = CORE_SPEEDS.map(|speed| speed / 1e9);
    let [least, most] = MEASURED_FACTORS;
    let sentences = [
        (true, "Tokens are estimated for an empty call cache, and with no thinking.".into()),
        (
            any(|model| model.hours.is_some()),
            format!("A time is {least} to {most} times what a speed from an earlier run here gives."),
        ),
        (
            any(|model| model.hours.is_none() && model.here.hours_range.is_some()),
            format!("Where no run has measured a speed, a time assumes {slow} to {fast} GFLOP/s for each core."),
        ),
        (
            any(|model| !model.is_endpoint && model.here.hours_range.is_none()),
            "A model has no time until its size is known or, on a GPU, until a run has measured a speed.".into(),
        ),
        (any(|model| model.is_endpoint), "An endpoint's time depends on its server, and is left out.".into()),
    ];
    sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, sentence): (_, String)| sentence).join(" ")
}

fn basis_on_gpu(machine: &Machine) -> String {
    let percents = |[best, worst]: [f64; 2]| format!("{:.0} to {}", 100.0 * worst, words::Unit::Share.value(best));
    let [fast, slow] = LOAD_SPEEDS.map(|speed| speed / 1e9);
    format!(
        "These times are not measured. They assume an empty call cache, no thinking, {} of the card's {} TFLOP/s, {} of \
         its {} GB/s, and weights that load at {slow} to {fast} GB/s. A swap replaces an assistant by the simulator, or \
         the reverse, where the two do not fit together. --machine plans for another card.",
        percents(THROUGHPUT_SHARES),
        machine.teraflops,
        percents(BANDWIDTH_SHARES),
        machine.gigabytes_per_second
    )
}
