//! `hearsay export`: a run's examples and verdicts, for other tools.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::output::{note, to_stdout};
use crate::error::{Error, Result};
use crate::exchange::export::Dataset;
use crate::paths::folder_of;
use crate::study::Run;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One example a line, with every assistant's verdict
    Jsonl,
}

#[derive(clap::Args)]
pub struct Args {
    /// A run folder
    dir: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// The file to write; - is standard output
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let run = Run::open(&args.dir)?;
    let dataset = Dataset::of(&run)?;
    let write = |out: &mut dyn Write| match args.format {
        Format::Jsonl => dataset.write_jsonl(&mut BufWriter::new(out)),
    };
    if args.out == Path::new("-") {
        to_stdout(write)?;
    } else if args.out.is_dir() {
        return Err(Error::in_file(&args.out, "this is a folder").help("--out names the file to write"));
    } else if run.owns(&args.out) {
        return Err(Error::in_file(&args.out, "this is the run's own database").help("choose another path for --out"));
    } else {
        replace(&args.out, write).map_err(|e| Error::writing(&args.out, e).help("choose another path for --out"))?;
        note(format!("wrote {} examples to {}", dataset.records.len(), args.out.display()));
    }
    if dataset.absent > 0 {
        note(format!("{} examples are left out: they failed, or the run is not finished", dataset.absent));
    }
    Ok(())
}

/// An existing file is replaced only by a complete one.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> std::io::Result<()> {
    // Links, pipes and devices are written through.
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return write(&mut std::fs::File::create(path)?);
    }
    let folder = folder_of(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    write(&mut file)?;
    file.persist(path)?;
    Ok(())
}
