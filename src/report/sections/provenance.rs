//! The last section, which records how the run was made: its models, their fingerprints and prompts, and its settings.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::analysis::Analysis;
use crate::report::document::{Block, Section};
use crate::report::tables::{Cell, Table};
use crate::report::words;
use crate::run::Plan;

/// The rows of a table that has two columns, a key and its value.
type KeyValues = Vec<(String, String)>;

pub fn section(analysis: &Analysis, plan: &Plan) -> Section {
    let mut fingerprints = KeyValues::new();
    let mut rendered_prompts = KeyValues::new();
    for (name, provenance) in &analysis.models {
        let mut provenance = provenance.clone();
        let prompts = provenance.as_object_mut().and_then(|fields| fields.shift_remove("rendered_prompts"));
        if let Some(Value::Object(prompts)) = prompts {
            rendered_prompts.extend(prompts.into_iter().map(|(assistant, prompt)| (assistant, as_text(&prompt))));
        }
        flatten(name, &provenance, &mut fingerprints);
    }
    let rows = |pairs: KeyValues| pairs.into_iter().map(|(key, value)| vec![Cell::text(key), Cell::text(value)]);
    let mut blocks = vec![
        Block::Text(
            "The built-in scenarios are model-written fiction, and the items that test the judges are model-labelled."
                .into(),
        ),
        models(analysis, plan).open(),
        Table::new(
            "fingerprints",
            "Hashes of the weights, and everything else that identifies a model",
            &["Field", "Value"],
            rows(fingerprints),
        )
        .folded(),
        Table::new("settings", "Settings", &["Setting", "Value"], rows(settings(analysis, plan))).folded(),
    ];
    if !rendered_prompts.is_empty() {
        let caption = "The text that surrounds each assistant's first message, including any default system prompt";
        blocks.push(Table::new("rendered-prompts", caption, &["Assistant", "Prompt"], rows(rendered_prompts)).open());
    }
    Section::new("provenance", "Provenance", blocks)
}

fn models(analysis: &Analysis, plan: &Plan) -> Table {
    let rows = analysis.models.iter().map(|(name, provenance)| {
        let is_assistant = plan.assistants.iter().any(|assistant| assistant.model == *name);
        let roles = [
            plan.simulators.contains(name).then_some("simulator"),
            plan.judges.contains(name).then_some("judge"),
            is_assistant.then_some("assistant"),
        ];
        let field = |key: &str| Cell::text(as_text(&provenance[key]));
        let roles = words::list(roles.into_iter().flatten());
        vec![Cell::text(name), Cell::text(roles), field("precision"), field("backend"), field("revisions")]
    });
    Table::new("models", "Models", &["Model", "Role", "Precision", "Backend", "Revision"], rows)
}

fn settings(analysis: &Analysis, plan: &Plan) -> KeyValues {
    let mut settings = vec![("hearsay".into(), env!("CARGO_PKG_VERSION").into())];
    let lists = [
        ("scenarios", words::list(plan.scenarios.iter().map(|scenario| &scenario.name))),
        ("seeds", words::list(&plan.seeds)),
        ("conditions", words::list(&plan.groups)),
    ];
    settings.extend(lists.into_iter().filter(|(_, items)| !items.is_empty()).map(|(key, items)| (key.into(), items)));
    for (key, value) in &analysis.settings {
        flatten(key, value, &mut settings);
    }
    let prompts = plan.assistants.iter().map(|assistant| &assistant.prompt).filter(|prompt| !prompt.text.is_empty());
    settings.extend(
        prompts.map(|prompt| (format!("prompt {}", prompt.name), prompt.text.clone())).collect::<BTreeSet<_>>(),
    );
    settings
}

/// Appends a row for each value in nested JSON, under a dotted key. Nulls are left out.
fn flatten(key: &str, value: &Value, rows: &mut KeyValues) {
    match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                flatten(&format!("{key}.{field}"), value, rows);
            }
        }
        Value::Null => {}
        _ => rows.push((key.into(), as_text(value))),
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}
