//! Writes a dataset as a folder that Hugging Face `datasets` loads: a file for each split, and a data card.

use std::collections::BTreeSet;
use std::path::Path;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde_json::json;

use super::{Contents, Dataset, Format};
use crate::analysis::Validity;
use crate::datasets::{parquet, split};
use crate::error::{Error, Result};
use crate::files::replace;

const CARD: &str = "README.md";
/// This line tells our data card from a README that must not be overwritten.
const MARKER: &str = "<!-- Written by `hearsay export`, which replaces this file and those in data/. -->";

pub fn write(dataset: &Dataset, contents: &Contents, format: Format, validity: &Validity, folder: &Path) -> Result<()> {
    let Some(extension) = format.split_extension() else {
        return Err(Error::in_file(folder, "this is a folder")
            .help("this format is written as one file; name that file with --out"));
    };
    let is_ours = std::fs::read_to_string(folder.join(CARD)).is_ok_and(|card| card.contains(MARKER));
    if let Some(taken) = split::files(folder).chain([folder.join(CARD)]).find(|path| !is_ours && path.exists()) {
        return Err(Error::in_file(&taken, "hearsay did not write this file").help("choose another folder for --out"));
    }
    let mut outputs = Vec::new();
    let mut data_files = Vec::new();
    let mut sizes = Vec::new();
    for (split, size) in contents.splits.iter().filter(|(_, size)| size.rows > 0) {
        let file = split.file(extension);
        sizes.push(json!({"name": split, "scenarios": size.scenarios.len(), "rows": size.rows}));
        data_files.push(json!({"split": split, "path": file}));
        outputs.push((folder.join(file), *split));
    }
    // The front matter is YAML, of which JSON is a subset.
    let mut front_matter = format!(
        "tags: [hearsay, theory-of-mind]\nconfigs: {}",
        json!([{"config_name": "default", "data_files": data_files}])
    );
    if matches!(format, Format::Jsonl | Format::Parquet) {
        front_matter += &format!("\ndataset_info: {}", json!({"features": parquet::features()}));
    }
    let card = card(contents, format, validity, &front_matter, &sizes).map_err(Error::failure)?;
    // The card comes first, so that an interrupted export leaves a folder that the next one may finish.
    replace(&folder.join(CARD), |out| writeln!(out, "{card}"))?;
    for (path, split) in &outputs {
        replace(path, |out| dataset.write(format, Some(*split), out))?;
    }
    for stale in split::files(folder).filter(|path| path.exists() && outputs.iter().all(|(written, _)| written != path))
    {
        std::fs::remove_file(&stale).map_err(|error| Error::writing(&stale, error))?;
    }
    Ok(())
}

fn card(
    contents: &Contents,
    format: Format,
    validity: &Validity,
    front_matter: &str,
    splits: &[serde_json::Value],
) -> Result<String, minijinja::Error> {
    let code = |name: String| format!("`{}`", name.replace(['`', '\n', '\r'], " "));
    let origins: BTreeSet<_> =
        contents.origins.iter().map(|origin| origin.clone().map_or("a file".into(), code)).collect();
    let checks = match validity {
        Validity { given: true, .. } if validity.is_usable() => "none; the answers are taken as given.".into(),
        Validity { valid: true, benchmark: Some(_), .. } => "those of the benchmark's data card.".into(),
        Validity { valid: true, .. } => {
            "a model judge finds that the stories show their motives, and rarely state them.".into()
        }
        Validity { problems, .. } => format!("**not shown to be valid**: {}.", problems.join("; ")),
    };
    let variables = minijinja::context! {
        front_matter, checks,
        mark => MARKER,
        format => format!("{format:?}").to_lowercase(),
        splits => Serde(splits),
        simulated => contents.has_simulated,
        given => contents.has_given,
        origins => Vec::from_iter(origins).join(", "),
        conditions => contents.conditions.iter().map(|condition| code(condition.to_string())).collect::<Vec<_>>().join(", "),
        version => env!("CARGO_PKG_VERSION"),
    };
    let mut environment = minijinja::Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    environment.render_str(include_str!("card.md"), variables)
}
