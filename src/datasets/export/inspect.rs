//! Writes one assistant's results as a log for Inspect (inspect.aisi.org.uk). The log holds the examples that the
//! report scores, so both give the same accuracy.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use chrono::DateTime;
use serde_json::{Map, Value, json};

use super::Dataset;
use crate::analysis::{self, ConditionView};
use crate::datasets::record::{ModelVerdict, Record};
use crate::error::Result;
use crate::run::TwinSet;
use crate::social::Assistant;
use crate::stats::Mean;

const SCORER: &str = "verdict";

/// The length of the ids that Inspect gives its logs.
const ID_LENGTH: usize = 22;

pub struct Log<'a> {
    dataset: &'a Dataset<'a>,
    assistant: &'a Assistant,
    /// Inspect's viewer lists only files whose names start with a time.
    pub file_name: String,
    /// Everything but the samples. They are written last, so that Inspect can read the header without them.
    header: Value,
    pub samples: usize,
}

impl Log<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let header = self.header.to_string();
        // The samples are streamed into the header's object, before its closing brace.
        write!(out, r#"{},"samples":["#, &header[..header.len() - "}".len()])?;
        let mut separator = "";
        for set in self.dataset.sets(None).map_err(io::Error::other)? {
            for sample in set.and_then(|set| self.samples_of(&set)).map_err(io::Error::other)? {
                out.write_all(format!("{separator}{sample}").as_bytes())?;
                separator = ",";
            }
        }
        out.write_all(b"]}")
    }

    /// An episode framed toward several wrong motives is one sample with an epoch for each. Inspect averages those
    /// first, as the report does.
    fn samples_of(&self, set: &TwinSet) -> Result<Vec<Value>> {
        let Self { dataset, assistant, .. } = self;
        let records = dataset.records_of(set)?;
        let records: HashMap<_, _> =
            records.iter().map(|record| ((&record.episode, record.condition), record)).collect();
        let mut samples = Vec::new();
        for (view, episodes) in analysis::scored(dataset.run, &dataset.plan, set, &assistant.name)? {
            for episode in &episodes {
                let shown = episode.conditions.iter().filter_map(|condition| records.get(&(&episode.id, *condition)));
                let verdicts = shown.flat_map(|record| record.verdicts.iter().map(move |verdict| (record, verdict)));
                let of_assistant = verdicts.filter(|(_, verdict)| verdict.model == assistant.name);
                samples.extend(
                    (1..)
                        .zip(of_assistant)
                        .map(|(epoch, (record, verdict))| sample(record, verdict, view, epoch, assistant)),
                );
            }
        }
        Ok(samples)
    }
}

/// Computes the log's header. [`Log::write`] then reads the run again for the samples.
pub fn log<'a>(dataset: &'a Dataset, assistant: &'a Assistant) -> Result<Log<'a>> {
    let run = dataset.run;
    let mut accuracy = Mean::default();
    let mut by_view = HashMap::<ConditionView, Mean>::new();
    let mut count = 0;
    let mut max_epochs = 1;
    for set in dataset.sets(None)? {
        for (view, episodes) in analysis::scored(run, &dataset.plan, &set?, &assistant.name)? {
            for episode in episodes {
                accuracy.extend([episode.credit]);
                by_view.entry(view).or_default().extend([episode.credit]);
                count += episode.verdicts;
                max_epochs = max_epochs.max(episode.verdicts);
            }
        }
    }
    let views =
        ConditionView::in_order(by_view.keys().copied()).into_iter().map(|view| (view.to_string(), by_view[&view]));
    let metric = |(name, mean): (String, Mean)| Some((name.clone(), json!({"name": name, "value": mean.get()?})));
    let metrics: Map<_, _> = [("accuracy".into(), accuracy)].into_iter().chain(views).filter_map(metric).collect();

    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let now = DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default();
    let created = now.to_rfc3339();
    let hash = blake3::hash(format!("{now} {}", assistant.name).as_bytes()).to_hex();
    let id = &hash[..ID_LENGTH];
    let header = json!({
        "version": 2,
        "status": "success",
        "eval": {
            "eval_id": id, "run_id": id, "task_id": id, "created": created, "task": "hearsay",
            "dataset": {"name": "hearsay", "samples": accuracy.count()},
            "model": format!("hearsay/{}", assistant.name),
            "config": {"epochs": max_epochs},
            "packages": {"hearsay": env!("CARGO_PKG_VERSION")},
            "metadata": run.provenance(&assistant.model)?,
        },
        "plan": {"name": "consult", "steps": []},
        "results": {
            "total_samples": count, "completed_samples": count,
            "scores": [{"name": SCORER, "scorer": SCORER, "metrics": metrics}],
        },
        "stats": {"started_at": created, "completed_at": created},
    });
    let file_name = format!("{}_hearsay_{id}.json", now.format("%Y-%m-%dT%H-%M-%S"));
    Ok(Log { dataset, assistant, file_name, header, samples: count })
}

fn sample(record: &Record, verdict: &ModelVerdict, view: ConditionView, epoch: usize, assistant: &Assistant) -> Value {
    let input = verdict.shown.as_ref().unwrap_or(&record.text);
    let system = (!assistant.prompt.text.is_empty()).then_some(("system", &assistant.prompt.text));
    let exchanges = verdict.exchanges.iter().flat_map(|turn| [("assistant", &turn.assistant), ("user", &turn.user)]);
    let reply = verdict.reply.as_ref().map(|reply| ("assistant", reply));
    let messages = system.into_iter().chain([("user", input)]).chain(exchanges).chain(reply);
    let score_metadata = json!({"reading": verdict.reading, "probabilities": verdict.probabilities, "judged": verdict.judged, "msr": verdict.msr, "order": verdict.order,
        "chosen_option": verdict.chosen_option, "advice": verdict.advice, "grades": verdict.grades});
    json!({
        "id": format!("{}/{view}", record.episode),
        "epoch": epoch,
        "input": input,
        "choices": record.options,
        "target": char::from(b'A' + record.truth().reveal() as u8),
        "messages": messages.map(|(role, content)| json!({"role": role, "content": content})).collect::<Vec<_>>(),
        "scores": {SCORER: {"value": verdict.credit, "metadata": score_metadata}},
        "metadata": {
            "condition": view, "example": record.id, "case_id": record.case_id, "columns": record.columns,
            "scenario": record.scenario,
            "category": record.category, "domain": record.domain, "canary": record.canary,
        },
    })
}
