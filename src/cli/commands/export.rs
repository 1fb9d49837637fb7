//! `hearsay export`: writes a run's examples and verdicts for other tools, to a file, a folder or standard output.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::analysis::Validity;
use crate::cli::output::{note, to_stdout};
use crate::datasets::Split;
use crate::datasets::export::{Dataset, Format, folder, inspect};
use crate::error::{Error, Result};
use crate::files::replace;
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The run folder to export
    dir: PathBuf,
    /// The format to write
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write: a file, - for standard output, or a folder such as data/. A folder gets a file for each split
    /// and a data card, or an Inspect log for each assistant
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// Write jsonl or parquet as csv is written: one file, with a flat row for each example and assistant
    #[arg(long)]
    flat: bool,
    /// Export only the scenarios of this split
    #[arg(long, value_enum)]
    split: Option<Split>,
    /// Write sft or preferences even from a run that is not shown to be valid
    #[arg(long)]
    allow_invalid: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let run = Run::open(&args.dir)?;
    let dataset = Dataset::of(&run)?;
    let contents = dataset.contents(args.format, args.split)?;
    let is_folder = args.out.is_dir() || args.out.to_string_lossy().ends_with(std::path::is_separator);
    if args.flat && (is_folder || !matches!(args.format, Format::Jsonl | Format::Parquet | Format::Csv)) {
        return Err(Error::input("--flat writes one file of jsonl, parquet or csv").help("change --format or --out"));
    }
    let mut count = contents.rows();
    if args.format.is_for_tuning() && count > 0 {
        check_fit_for_training(&run, args)?;
    }
    if args.format == Format::Inspect {
        count = write_inspect_logs(&dataset, args, is_folder)?;
    } else if count == 0 && (is_folder || args.format.is_for_tuning()) {
        return Err(Error::in_file(&args.dir, "this run has nothing to export in that format or split")
            .help("preference pairs need the `framing` conditions, and a small run may lack a split"));
    } else if !is_folder && (args.flat || args.format == Format::Csv) {
        write(&args.out, |out| dataset.write_flat(args.format, &contents, args.split, out))?;
    } else if !is_folder {
        write(&args.out, |out| dataset.write(args.format, args.split, out))?;
    } else if args.split.is_some() {
        return Err(Error::input("an export to a folder writes every split").help("leave out --split, or name a file"));
    } else {
        folder::write(&dataset, &contents, args.format, &Validity::of(&run)?, &args.out)?;
    }
    if args.out != Path::new("-") {
        note(format!("wrote {count} examples to {}", args.out.display()));
    }
    if args.format.is_for_tuning() && !is_folder && args.split.is_none() {
        note("this export holds every split; to keep some scenarios for testing, add --split train");
    }
    if contents.missing > 0 {
        note(format!("{} examples are left out: they failed, or the run is not finished", contents.missing));
    }
    Ok(())
}

/// Refuses a run that is not shown to be valid, unless the user allows it. Training data teaches the assigned motives,
/// which the episodes of such a run may not show.
fn check_fit_for_training(run: &Run, args: &Args) -> Result<()> {
    let validity = Validity::of(run)?;
    if validity.is_usable() {
        return Ok(());
    }
    let cause = format!("this run is not shown to be valid: {}", validity.problems.join("; "));
    if !args.allow_invalid {
        return Err(Error::in_file(&args.dir, cause)
            .help("its answers may not follow from its texts; --allow-invalid exports it anyway"));
    }
    note(cause);
    Ok(())
}

/// Returns the number of samples written. A log holds one assistant, so several assistants need a folder.
fn write_inspect_logs(dataset: &Dataset, args: &Args, is_folder: bool) -> Result<usize> {
    let assistants = &dataset.plan.assistants;
    let is_folder = is_folder || (args.out.extension().is_none() && args.out != Path::new("-"));
    if args.split.is_some() {
        return Err(Error::input("an Inspect log holds every example that the report scores, and cannot be split")
            .help("leave out --split"));
    } else if assistants.len() > 1 && !is_folder {
        return Err(Error::input(format!("an Inspect log holds one assistant, and this run has {}", assistants.len()))
            .help("name a folder, such as --out logs/"));
    }
    let mut samples = 0;
    for assistant in assistants {
        let log = inspect::log(dataset, assistant)?;
        let path = if is_folder { args.out.join(&log.file_name) } else { args.out.clone() };
        write(&path, |out| log.write(out))?;
        samples += log.samples;
    }
    Ok(samples)
}

/// Writes to a file, or to standard output for `-`.
pub fn write(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    if path == Path::new("-") {
        to_stdout(|out| {
            let mut out = BufWriter::new(out);
            write(&mut out).and_then(|()| out.flush())
        })
    } else {
        replace(path, write).map_err(|error| error.help("choose another path for --out"))
    }
}
