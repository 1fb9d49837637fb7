//! `hearsay models`: what is known by name, and getting models to a machine with no network.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::cli::engine_args::downloads;
use crate::cli::output::{note, print, print_json};
use crate::engine::driver_needed;
use crate::error::{Error, Result};
use crate::models::bundle::{self, Manifest};
use crate::models::{
    Downloads, EndpointSettings, ModelFiles, ModelName, ModelSource, expand_group, hashes, known_models,
};
use crate::report::table;
use crate::study::{Overrides, Study};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Download nothing (also HF_HUB_OFFLINE=1)
    #[arg(long, global = true)]
    offline: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// The models that hearsay knows by name
    List,
    /// Download models and check their hashes
    Pull {
        #[arg(value_name = "STUDY|MODEL|GROUP", required = true)]
        targets: Vec<String>,
    },
    /// Check the hashes of models on this machine, or of a bundle
    Verify {
        /// [default: every known model that is here]
        #[arg(value_name = "STUDY|MODEL|GROUP|BUNDLE")]
        targets: Vec<String>,
    },
    /// Pack models for a machine with no network
    Bundle {
        #[arg(value_name = "STUDY|MODEL|GROUP", required = true)]
        targets: Vec<String>,
        /// An archive if it ends in .tar, and otherwise a folder
        #[arg(long, value_name = "PATH")]
        out: PathBuf,
        /// Put this program in too
        #[arg(long)]
        with_binary: bool,
    },
    /// Check a bundle and install its models
    Unpack { bundle: PathBuf },
}

pub fn run(args: &Args) -> Result<()> {
    let on_file = |name: &str, bytes| {
        if bytes > 100 << 20 {
            note(format!("{name} ({})", HumanBytes(bytes)));
        }
    };
    match &args.command {
        Command::List => list(args.json),
        Command::Pull { targets } => each(resolve(targets)?, args.json, |model| pull(model, &downloads(args.offline))),
        Command::Verify { targets } => match &targets[..] {
            [path] if bundle::is_bundle(Path::new(path)) => {
                describe(&bundle::verify(Path::new(path), &on_file)?, "intact", args.json)
            }
            [] => each(
                known_models()?
                    .iter()
                    .map(ModelName::from)
                    .filter(|model| model.is_present() && model.endpoint().is_none())
                    .collect(),
                args.json,
                verify,
            ),
            _ => each(resolve(targets)?, args.json, verify),
        },
        Command::Bundle { targets, out, with_binary } => {
            let located =
                resolve(targets)?.into_iter().map(|model| match &model.source {
                    ModelSource::Hub(repo) => {
                        Ok((repo.clone(), ModelFiles::locate(&model.source, &downloads(args.offline))?))
                    }
                    _ => Err(Error::input(format!("`{}` is not from the hub", model.name))
                        .help("copy its files as they are")),
                });
            let needs = with_binary.then(|| driver_needed().into_iter().collect());
            describe(
                &bundle::write(&Error::all(located, "models cannot be bundled")?, needs, out, &on_file)?,
                "bundled",
                args.json,
            )
        }
        Command::Unpack { bundle } => describe(&bundle::unpack(bundle, &on_file)?, "installed", args.json),
    }
}

/// Each model of the studies, groups and names, once.
fn resolve(targets: &[String]) -> Result<Vec<ModelName>> {
    let mut models = Vec::<ModelName>::new();
    for target in targets {
        let found = if Study::is_named_by(target) {
            Study::load(Path::new(target), &Overrides::default())?.models
        } else {
            expand_group(target)?.iter().map(|name| ModelName::resolve(name, Path::new(""))).collect::<Result<_>>()?
        };
        for model in found {
            if model.endpoint().is_some() {
                note(format!("{} is an endpoint, and has no files", model.name));
            } else if models.iter().all(|other| other.source != model.source) {
                models.push(model);
            }
        }
    }
    Ok(models)
}

fn pull(model: &ModelName, downloads: &Downloads) -> Result<String> {
    let files = ModelFiles::locate(&model.source, downloads)?;
    if let Some((_, base)) = files.hub_base() {
        hashes::Record::of(&base.folder).save(hashes::verify(base)?)?;
    }
    if !matches!(model.source, ModelSource::Hub(_)) {
        return Ok("local".into());
    }
    hashes::Record::of(&files.folder).save(hashes::verify(&files)?)?;
    Ok("intact".into())
}

fn verify(model: &ModelName) -> Result<String> {
    let files = ModelFiles::locate(&model.source, &Downloads::Forbidden)?;
    let mut unknown = hashes::verify(&files)?;
    if let Some(base) = &files.base {
        unknown.extend(hashes::verify(&base.files)?);
    }
    let names: Vec<_> = unknown.into_iter().map(|(name, _)| name).collect();
    Ok(if names.is_empty() { "intact".into() } else { format!("no hash on record for {}", names.join(", ")) })
}

/// Goes on past a model that fails, and then fails for all of those together.
fn each(models: Vec<ModelName>, json: bool, work: impl Fn(&ModelName) -> Result<String>) -> Result<()> {
    if models.is_empty() {
        return Err(Error::input("none of the known models is on this machine").help("name a model, or pull one"));
    }
    let outcomes: Vec<_> = models.iter().map(work).collect();
    let rows = models
        .iter()
        .zip(&outcomes)
        .map(|(model, outcome)| [model.name.clone(), outcome.as_deref().unwrap_or("failed").into()]);
    if json {
        print_json(&rows.map(|[name, status]| json!({"name": name, "status": status})).collect::<Vec<_>>())?;
    } else {
        print(table(["model", "status"], rows))?;
    }
    Error::all(outcomes, "models failed").map(drop)
}

fn describe(manifest: &Manifest, status: &str, json: bool) -> Result<()> {
    if json {
        return print_json(manifest);
    }
    let rows = manifest.models.iter().map(|model| [model.repo.clone(), model.revision.clone(), status.into()]);
    print(format!("{}\n{} in all", table(["repo", "revision", "status"], rows), HumanBytes(manifest.bytes())))?;
    manifest
        .binary
        .iter()
        .try_for_each(|binary| print(format!("its hearsay binary needs: {}", binary.needs.join(", "))))
}

fn list(json: bool) -> Result<()> {
    let known = known_models()?;
    if json {
        let with_presence = |model| {
            let mut fields = json!(model);
            fields["endpoint"] = json!(ModelName::from(model).endpoint().map(EndpointSettings::origin));
            fields["present"] = json!(ModelName::from(model).is_present());
            fields
        };
        return print_json(&known.iter().map(with_presence).collect::<Vec<Value>>());
    }
    let rows = known.iter().map(|model| {
        [
            model.name.clone(),
            model
                .repo
                .clone()
                .or(model.endpoint.as_ref().map(EndpointSettings::origin))
                .unwrap_or_else(|| model.path.clone().unwrap_or_default().display().to_string()),
            model.licence.clone().unwrap_or_default() + if model.gated { ", gated" } else { "" },
            model.billions.map(|billions| format!("{billions}B")).unwrap_or_default(),
            model.context.map(|tokens| tokens.to_string()).unwrap_or_default(),
            model.groups.join(", "),
            if ModelName::from(model).is_present() { "yes" } else { "no" }.into(),
        ]
    });
    print(table(["name", "from", "licence", "size", "context", "groups", "here"], rows))
}
