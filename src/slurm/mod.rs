//! Writes and submits the scripts that run a study as a Slurm job array, with a merge job that waits for it.
//! The scripts in this folder are fixed text. All that varies replaces their `# SETTINGS` line, as quoted variables.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};
use crate::files::replace;

const SUBMIT: &str = "submit.sh";

pub struct Job<'a> {
    pub study: &'a Path,
    /// The flags that each shard passes to `hearsay run`.
    pub flags: Vec<String>,
    pub shards: usize,
    pub out: &'a Path,
    /// A folder on each node's disk. If this is `None`, the job's temporary folder is used.
    pub scratch: Option<&'a Path>,
    /// The GPUs of each shard, as `--gres=gpu:` takes them.
    pub gpus: Option<String>,
    /// The options to pass to `sbatch`.
    pub options: &'a [String],
}

impl Job<'_> {
    /// Writes the three scripts, and returns the path of the one that submits the others.
    pub fn write(&self) -> Result<PathBuf> {
        let path_error = |cause| Error::failure(format!("cannot find a path: {cause}"));
        let out = std::path::absolute(self.out).map_err(path_error)?;
        let scratch = self.scratch.map(std::path::absolute).transpose().map_err(path_error)?.unwrap_or_default();
        let program = std::env::current_exe().map_err(path_error)?;
        let working_directory = std::env::current_dir().map_err(path_error)?;

        let common = format!("set -euo pipefail\nshards={}\n{}", self.shards, path_variable("out", &out)?);
        let for_jobs = path_variable("hearsay", &program)? + &path_variable("scratch", &scratch)?;
        let for_shards = path_variable("start", &working_directory)?
            + &path_variable("study", self.study)?
            + &array_variable("flags", &self.flags)?;
        let gpus = quoted(self.gpus.as_deref().unwrap_or(""))?;
        let for_submit = format!("gpus={gpus}\n{}", array_variable("options", self.options)?);
        for (name, text, variables) in [
            ("shard.sbatch", include_str!("shard.sbatch"), for_jobs.clone() + &for_shards),
            ("merge.sbatch", include_str!("merge.sbatch"), for_jobs),
            (SUBMIT, include_str!("submit.sh"), for_submit),
        ] {
            let text = text.replace("# SETTINGS\n", &format!("{common}{variables}"));
            replace(&out.join("slurm").join(name), |file| file.write_all(text.as_bytes()))?;
        }
        Ok(self.out.join("slurm").join(SUBMIT))
    }
}

/// Runs the submit script, which prints the ids of the jobs.
pub fn submit(script: &Path) -> Result<()> {
    let cause = match Command::new("bash").arg("--").arg(script).status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(Error::failure(format!("{} could not submit the jobs ({cause})", script.display()))
        .help("run it with bash on a node that has sbatch; --sbatch adds a partition, an account or a time limit"))
}

fn quoted(word: &str) -> Result<String> {
    Ok(shlex::try_quote(word).map_err(|error| Error::input(format!("`{word}`: {error}")))?.into())
}

fn path_variable(name: &str, path: &Path) -> Result<String> {
    let text = path.to_str().ok_or_else(|| Error::in_file(path, "this path is not UTF-8").help("rename it"))?;
    Ok(format!("{name}={}\n", quoted(text)?))
}

fn array_variable(name: &str, words: &[String]) -> Result<String> {
    Ok(format!("{name}=({})\n", words.iter().map(|word| quoted(word)).collect::<Result<Vec<_>>>()?.join(" ")))
}
