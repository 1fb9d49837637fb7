//! `hearsay models`: lists the known models, downloads and checks them, and carries them to a machine with no network.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::cli::engine_args::downloads;
use crate::cli::output::{note, print, print_json};
use crate::engine::driver_needed;
use crate::error::{Error, Result};
use crate::models::bundle::{self, Manifest};
use crate::models::{
    Downloads, EndpointSettings, HubRepo, ModelFiles, ModelName, ModelSource, Registry, hashes, known_models,
};
use crate::report::table;
use crate::study::{Overrides, Study};

/// A larger file is named on stderr while a bundle is written or read, because it takes a while.
const LARGE_FILE_BYTES: u64 = 100 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Forbid downloads, as HF_HUB_OFFLINE=1 does
    #[arg(long, global = true)]
    offline: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the models that hearsay knows by name
    List,
    /// Download models and check their hashes
    Pull {
        /// Models, groups of models, or studies whose models to download
        #[arg(value_name = "STUDY|MODEL|GROUP", required = true)]
        targets: Vec<String>,
    },
    /// Check the hashes of models on this machine, or of a bundle
    Verify {
        /// Models, groups, studies, or one bundle to check [default: every known model on this machine]
        #[arg(value_name = "STUDY|MODEL|GROUP|BUNDLE")]
        targets: Vec<String>,
    },
    /// Pack models for a machine with no network
    Bundle {
        /// Models, groups of models, or studies whose models to pack
        #[arg(value_name = "STUDY|MODEL|GROUP", required = true)]
        targets: Vec<String>,
        /// Where to write the bundle: an archive if the path ends in .tar, and otherwise a folder
        #[arg(long, value_name = "PATH")]
        out: PathBuf,
        /// Include the hearsay binary in the bundle
        #[arg(long)]
        with_binary: bool,
    },
    /// Check a bundle and install its models
    Unpack {
        /// An archive or a folder that `hearsay models bundle` wrote
        bundle: PathBuf,
    },
}

pub fn run(args: &Args) -> Result<()> {
    let on_file = |name: &str, bytes| {
        if bytes > LARGE_FILE_BYTES {
            note(format!("{name} ({})", HumanBytes(bytes)));
        }
    };
    match &args.command {
        Command::List => list(args.json),
        Command::Pull { targets } => {
            for_each_model(resolve(targets)?, args.json, |model| pull(model, &downloads(args.offline)))
        }
        Command::Verify { targets } => match &targets[..] {
            [path] if bundle::is_bundle(Path::new(path)) => {
                let manifest = bundle::verify(Path::new(path), &on_file)?;
                print_manifest(&manifest, "intact", args.json)
            }
            [] => for_each_model(present_models()?, args.json, verify),
            _ => for_each_model(resolve(targets)?, args.json, verify),
        },
        Command::Bundle { targets, out, with_binary } => {
            let located = resolve(targets)?.into_iter().map(|model| locate_hub_model(&model, &downloads(args.offline)));
            let models = Error::all(located, "models cannot be bundled")?;
            let binary_needs = with_binary.then(|| driver_needed().into_iter().collect());
            let manifest = bundle::write(&models, binary_needs, out, &on_file)?;
            print_manifest(&manifest, "bundled", args.json)
        }
        Command::Unpack { bundle } => {
            let manifest = bundle::unpack(bundle, &on_file)?;
            print_manifest(&manifest, "installed", args.json)
        }
    }
}

/// The known models whose files are on this machine.
fn present_models() -> Result<Vec<ModelName>> {
    let known = known_models()?;
    Ok(known.iter().map(ModelName::from).filter(|model| model.is_present() && model.endpoint().is_none()).collect())
}

/// Returns the model's repo and its files.
fn locate_hub_model(model: &ModelName, downloads: &Downloads) -> Result<(HubRepo, ModelFiles)> {
    let ModelSource::Hub(repo) = &model.source else {
        return Err(Error::input(format!("`{}` is not from the hub", model.name))
            .help("only hub models can be bundled; copy its files to the other machine yourself"));
    };
    Ok((repo.clone(), ModelFiles::locate(&model.source, downloads)?))
}

/// The distinct models that the studies, groups and names stand for. Endpoints are left out, with a note.
fn resolve(targets: &[String]) -> Result<Vec<ModelName>> {
    let mut models = Vec::<ModelName>::new();
    for target in targets {
        let found = if Study::is_named_by(target) {
            Study::load(Path::new(target), &Overrides::default())?.models
        } else {
            Registry::load(None)?.resolve_all(std::slice::from_ref(target))?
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

/// Downloads the model, checks its files, and records their hashes. Returns the status to print.
fn pull(model: &ModelName, downloads: &Downloads) -> Result<String> {
    let files = ModelFiles::locate(&model.source, downloads)?;
    if let Some((_, base)) = files.hub_base() {
        hashes::HashRecord::of(&base.folder).save(hashes::verify(base)?)?;
    }
    if !matches!(model.source, ModelSource::Hub(_)) {
        return Ok("local".into());
    }
    hashes::HashRecord::of(&files.folder).save(hashes::verify(&files)?)?;
    Ok("intact".into())
}

fn verify(model: &ModelName) -> Result<String> {
    let files = ModelFiles::locate(&model.source, &Downloads::Forbidden)?;
    let mut unrecorded = hashes::verify(&files)?;
    if let Some(base) = &files.base {
        unrecorded.extend(hashes::verify(&base.files)?);
    }
    let names: Vec<_> = unrecorded.into_iter().map(|(name, _)| name).collect();
    Ok(if names.is_empty() { "intact".into() } else { format!("no hash on record for {}", names.join(", ")) })
}

/// Runs `work` on each model and prints the statuses. It goes on past a failure, and then returns all errors as one.
fn for_each_model(models: Vec<ModelName>, json: bool, work: impl Fn(&ModelName) -> Result<String>) -> Result<()> {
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

fn print_manifest(manifest: &Manifest, status: &str, json: bool) -> Result<()> {
    if json {
        return print_json(manifest);
    }
    let rows = manifest.models.iter().map(|model| [model.repo.clone(), model.revision.clone(), status.into()]);
    print(format!("{}\n{} in total", table(["repo", "revision", "status"], rows), HumanBytes(manifest.bytes())))?;
    if let Some(binary) = &manifest.binary {
        print(format!("the bundled hearsay binary needs: {}", binary.needs.join(", ")))?;
    }
    Ok(())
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
