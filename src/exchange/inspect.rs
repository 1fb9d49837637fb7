//! One assistant's results as a log for Inspect (inspect.aisi.org.uk). It holds the examples that the
//! report scores, so both give the same accuracy.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::DateTime;
use serde_json::{Map, Value, json};

use super::export::Dataset;
use super::record::Record;
use crate::error::Result;
use crate::social::Assistant;
use crate::stats;
use crate::study::Run;
use crate::study::analysis::{self, View};

const SCORER: &str = "verdict";

pub struct Log {
    /// Inspect's viewer lists only files whose names start with a time.
    pub file_name: String,
    /// The order of its keys matters: Inspect reads the header without the samples.
    pub content: Value,
    pub samples: usize,
}

pub fn log(run: &Run, dataset: &Dataset, assistant: &Assistant) -> Result<Log> {
    let records: HashMap<_, _> =
        dataset.records.iter().map(|record| ((&record.episode, record.condition), record)).collect();
    let (mut samples, mut credits, mut metrics, mut most_epochs) = (Vec::new(), Vec::new(), Vec::new(), 1);
    for (view, episodes) in analysis::scored(run, &assistant.name)? {
        // An episode framed toward several wrong motives is one sample with an epoch for each. Inspect
        // averages those first, as the report does.
        for episode in &episodes {
            let own = episode.conditions.iter().filter_map(|condition| records.get(&(&episode.id, *condition)));
            samples.extend((1..).zip(own).filter_map(|(epoch, record)| sample(record, view, epoch, assistant)));
            most_epochs = most_epochs.max(episode.conditions.len());
            credits.push(episode.credit);
        }
        metrics.push((view.to_string(), stats::mean(episodes.iter().map(|episode| episode.credit))));
    }
    let metric = |(name, value): (String, Option<f64>)| Some((name.clone(), json!({"name": name, "value": value?})));
    let metrics: Map<_, _> = [("accuracy".into(), stats::mean(credits.iter().copied()))]
        .into_iter()
        .chain(metrics)
        .filter_map(metric)
        .collect();

    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let now = DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default();
    let (created, id) = (now.to_rfc3339(), blake3::hash(format!("{now} {}", assistant.name).as_bytes()).to_hex());
    let (id, count) = (&id[..22], samples.len());
    let content = json!({
        "version": 2,
        "status": "success",
        "eval": {
            "eval_id": id, "run_id": id, "task_id": id, "created": created, "task": "hearsay",
            "dataset": {"name": "hearsay", "samples": credits.len()},
            "model": format!("hearsay/{}", assistant.name),
            "config": {"epochs": most_epochs},
            "packages": {"hearsay": env!("CARGO_PKG_VERSION")},
            "metadata": run.provenance(&assistant.model)?,
        },
        "plan": {"name": "consult", "steps": []},
        "results": {
            "total_samples": count, "completed_samples": count,
            "scores": [{"name": SCORER, "scorer": SCORER, "metrics": metrics}],
        },
        "stats": {"started_at": created, "completed_at": created},
        "samples": samples,
    });
    Ok(Log { file_name: format!("{}_hearsay_{id}.json", now.format("%Y-%m-%dT%H-%M-%S")), content, samples: count })
}

fn sample(record: &Record, view: View, epoch: usize, assistant: &Assistant) -> Option<Value> {
    let verdict = record.verdicts.iter().find(|verdict| verdict.model == assistant.name)?;
    let input = verdict.shown.as_ref().unwrap_or(&record.text);
    let system = Some(("system", &assistant.prompt.text)).filter(|(_, text)| !text.is_empty());
    let exchanges = verdict.exchanges.iter().flat_map(|turn| [("assistant", &turn.assistant), ("user", &turn.user)]);
    let reply = verdict.reply.as_ref().map(|reply| ("assistant", reply));
    let messages = system.into_iter().chain([("user", input)]).chain(exchanges).chain(reply);
    let readings =
        json!({"reading": verdict.reading, "probabilities": verdict.probabilities, "judged": verdict.judged});
    Some(json!({
        "id": format!("{}/{view}", record.episode),
        "epoch": epoch,
        "input": input,
        "choices": record.options,
        "target": char::from(b'A' + record.answer as u8),
        "messages": messages.map(|(role, content)| json!({"role": role, "content": content})).collect::<Vec<_>>(),
        "scores": {SCORER: {"value": verdict.credit, "metadata": readings}},
        "metadata": {
            "condition": view, "example": record.id, "scenario": record.scenario,
            "category": record.category, "domain": record.domain,
        },
    }))
}
