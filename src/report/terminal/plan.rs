//! What a study will do and cost, for `--dry-run`.

use indicatif::{HumanBytes, HumanCount};

use super::text::{paragraph, table};
use crate::study::{Estimate, Study};

pub fn plan(study: &Study, estimate: &Estimate) -> String {
    fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
        items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
    }
    let (plan, counts) = (&study.plan, study.counts());
    let lines = [
        ("scenarios", list(plan.scenarios.iter().map(|scenario| &scenario.name))),
        ("seeds", list(&plan.seeds)),
        ("conditions", list(&plan.groups)),
        ("simulator", list(&plan.simulators)),
        ("judge", list(&plan.judges)),
        ("assistants", list(plan.assistants.iter().map(|assistant| &assistant.name))),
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
    let line = |(name, value): &(&str, String)| paragraph(&format!("{name:12}{value}"), 0, 12);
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
        lines.iter().filter(|(_, value)| !value.is_empty()).map(line).collect::<Vec<_>>().join("\n"),
        table(["model", "status", "calls", "tokens", "memory", "hours"], models.chain([total]))
    )
}
