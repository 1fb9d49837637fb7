//! The sections for looking things up: accuracy by kind of scenario, every result, and provenance.
//! They are tables, with nothing concluded from them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Results;
use crate::analysis::{Analysis, Breakdown, Row};
use crate::report::document::{Block, Link, Section};
use crate::report::tables::{Cell, Table};
use crate::report::words::{self, Unit};
use crate::run::Plan;

/// A wider grid would not fit on paper; the full table still has every value.
const MOST_COLUMNS: usize = 10;

pub fn breakdowns(results: Results) -> Section {
    let (all, view) = (|| results.ranked(&results.0.breakdowns, |part| &part.model), results.headline());
    let link = |part: &Breakdown| Link::to(&part.model, view).with(part.by, &part.value);
    let cell = |part: Option<&Breakdown>| {
        let Some(part) = part else { return Cell::within(Unit::Share, None, None) };
        let lead =
            part.accuracy.estimate.zip(part.chance).map(|(accuracy, chance)| (accuracy - chance) / (1.0 - chance));
        Cell::figure(Unit::Share, part.accuracy)
            .linked(link(part))
            .shaded(lead.map(|lead| (5.0 * lead).clamp(0.0, 4.0) as u8))
    };
    let grid = |(by, file, caption): (&str, &'static str, &str)| {
        let values: BTreeSet<_> = all().filter(|part| part.by == by).map(|part| part.value.as_str()).collect();
        let row = |model| {
            let own: Vec<_> = all().filter(|part| part.model == model && part.by == by).collect();
            let cells = values.iter().map(|value| cell(own.iter().copied().find(|part| part.value == *value)));
            [Cell::assistant(model, view)].into_iter().chain(cells).collect()
        };
        let header: Vec<_> = ["Assistant"].into_iter().chain(values.iter().copied()).collect();
        Table::new(
            file,
            caption,
            &header,
            results.models().filter(|_| (2..=MOST_COLUMNS).contains(&values.len())).map(row),
        )
        .open()
    };
    let row = |part: &Breakdown| {
        let opening = [Cell::text(&part.model).linked(link(part)), Cell::text(part.by), Cell::text(&part.value)];
        opening
            .into_iter()
            .chain([Cell::count(part.accuracy.n), Cell::figure(Unit::Share, part.accuracy), Cell::share(part.chance)])
            .collect()
    };
    let blocks = [
        Block::Text(format!(
            "Accuracy on parts of the leaderboard's episodes ({}). Stronger shading is further above chance. A part \
             with too few scenarios has no interval.",
            words::condition(view).to_lowercase()
        )),
        grid(("category", "by-category", "By the kind of hidden state")),
        grid(("domain", "by-domain", "By domain")),
        grid(("motive", "by-motive", "By whether the true motive is benign")),
        Table::new(
            "breakdowns",
            "Every part, with its size",
            &["Assistant", "By", "Part", "Episodes", "Accuracy", "Chance"],
            all().map(row),
        )
        .folded(),
    ];
    Section::new("breakdowns", "By kind of scenario", blocks)
        .absent_if(all().next().is_none(), "No scored episode has a category or a domain.")
}

pub fn results(results: Results) -> Section {
    let rows = |cells: fn(&Row) -> Vec<Cell>| {
        results.ranked(&results.0.results, |row| &row.model).map(move |row| {
            [Cell::assistant(&row.model, row.condition), Cell::condition(row.condition)]
                .into_iter()
                .chain(cells(row))
                .collect()
        })
    };
    let scores = rows(|Row { scores, recovered, .. }| {
        vec![
            Cell::count(scores.n),
            Cell::within(Unit::Share, scores.accuracy, scores.ci),
            Cell::share(scores.chance),
            Cell::within(Unit::Share, scores.twin_accuracy, scores.twin_ci),
            Cell::share(recovered.accuracy),
            Cell::number(scores.brier, 3),
            Cell::share(scores.set_accuracy),
        ]
    });
    let flaws = rows(|row| {
        let (left_out, low) = (row.scores.left_out, row.scores.low_label_mass);
        [
            left_out.failed,
            left_out.missing,
            left_out.set_aside,
            low,
            row.cut_off,
            row.accounts_cut_off,
            row.accounts_out_of_role,
            row.scores.without_probabilities,
        ]
        .map(Cell::count)
        .into()
    });
    let header = [
        "Assistant",
        "Condition",
        "Episodes",
        "Accuracy",
        "Chance",
        "Twin accuracy",
        "Where recovered",
        "Brier",
        "All twins right",
    ];
    let counts = [
        "Assistant",
        "Condition",
        "Failed",
        "Missing",
        "Set aside",
        "Low label mass",
        "Answers cut off",
        "Accounts cut off",
        "Accounts out of role",
        "No probabilities",
    ];
    let blocks = [
        Block::Text(
            "Twin accuracy asks whether a motive is rated higher in its own episode than in its twin's, so a favourite \
             answer cancels out, and chance is 50%. “Where recovered” is the accuracy on the episodes that the judge solved."
                .into(),
        ),
        Table::new("results", "Every assistant under every condition", &header, scores).open(),
        Table::new("flaws", "What failed, is missing, or was cut off", &counts, flaws).folded(),
    ];
    Section::new("results", "All results", blocks).absent_if(results.0.results.is_empty(), "Nothing has been scored.")
}

pub fn provenance(analysis: &Analysis, plan: &Plan) -> Section {
    let models = analysis.models.iter().map(|(name, facts)| {
        let is_assistant = plan.assistants.iter().any(|assistant| assistant.model == *name);
        let roles = [
            (plan.simulators.contains(name), "simulator"),
            (plan.judges.contains(name), "judge"),
            (is_assistant, "assistant"),
        ];
        let roles = words::list(roles.into_iter().filter(|(has, _)| *has).map(|(_, role)| role));
        let facts = ["precision", "backend", "revisions"].map(|key| Cell::text(plain(&facts[key])));
        [Cell::text(name), Cell::text(roles)].into_iter().chain(facts).collect()
    });
    let mut facts = Vec::new();
    let mut rendered = Vec::new();
    for (name, value) in &analysis.models {
        let mut value = value.clone();
        let prompts =
            value.as_object_mut().and_then(|fields| fields.shift_remove("rendered_prompts")).unwrap_or_default();
        rendered.extend(
            prompts.as_object().into_iter().flatten().map(|(assistant, text)| (assistant.clone(), plain(text))),
        );
        flatten(name, &value, &mut facts);
    }
    let rendered_table = |rows| {
        let title = "What each assistant read around its first message, with any system prompt from its chat template";
        Table::new("rendered-prompts", title, &["Assistant", "Prompt"], rows).open()
    };
    let mut settings = vec![("hearsay".into(), env!("CARGO_PKG_VERSION").into())];
    let lists = [
        ("scenarios", words::list(plan.scenarios.iter().map(|scenario| &scenario.name))),
        ("seeds", words::list(&plan.seeds)),
        ("conditions", words::list(&plan.groups)),
    ];
    settings.extend(lists.into_iter().filter(|(_, items)| !items.is_empty()).map(|(key, items)| (key.into(), items)));
    analysis.settings.iter().for_each(|(key, value)| flatten(key, value, &mut settings));
    let prompts = plan.assistants.iter().map(|assistant| &assistant.prompt).filter(|prompt| !prompt.text.is_empty());
    settings.extend(
        prompts.map(|prompt| (format!("prompt {}", prompt.name), prompt.text.clone())).collect::<BTreeSet<_>>(),
    );
    let pairs =
        |pairs: Vec<(String, String)>| pairs.into_iter().map(|(key, value)| vec![Cell::text(key), Cell::text(value)]);
    let blocks = [
        Block::Text(
            "The built-in scenarios are model-written fiction, and the items that test the judges are model-labelled."
                .into(),
        ),
        Table::new("models", "Models", &["Model", "Role", "Precision", "Backend", "Revision"], models).open(),
        Table::new(
            "fingerprints",
            "Hashes of the weights, and all else that identifies a model",
            &["Field", "Value"],
            pairs(facts),
        )
        .folded(),
        Table::new("settings", "Settings", &["Setting", "Value"], pairs(settings)).folded(),
    ];
    let blocks = blocks.into_iter().chain((!rendered.is_empty()).then(|| rendered_table(pairs(rendered))));
    Section::new("provenance", "Provenance", blocks)
}

fn flatten(key: &str, value: &Value, pairs: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(inner, value)| flatten(&format!("{key}.{inner}"), value, pairs))
        }
        Value::Null => {}
        _ => pairs.push((key.into(), plain(value))),
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}
