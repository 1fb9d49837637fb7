//! A study as a Slurm job array with a dependent merge. The scripts are fixed text; all that varies is set at
//! their top, as quoted variables.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};
use crate::files::replace;

const SUBMIT: &str = "submit.sh";

pub struct Job<'a> {
    pub study: &'a Path,
    /// For `hearsay run`.
    pub flags: Vec<String>,
    pub shards: usize,
    pub out: &'a Path,
    /// On each node. When absent, the job's own temporary folder.
    pub scratch: Option<&'a Path>,
    /// For each shard, as `--gres=gpu:` takes it.
    pub gpus: Option<String>,
    /// For `sbatch`.
    pub options: &'a [String],
}

impl Job<'_> {
    /// Gives the script that submits the others.
    pub fn write(&self) -> Result<PathBuf> {
        let here =
            |path: std::io::Result<PathBuf>| path.map_err(|e| Error::failure(format!("cannot find a path: {e}")));
        let out = here(std::path::absolute(self.out))?;
        let scratch = self.scratch.map(|folder| here(std::path::absolute(folder))).transpose()?;
        let common = format!("set -euo pipefail\nshards={}\n{}", self.shards, path("out", &out)?);
        let jobs = [path("hearsay", &here(std::env::current_exe())?)?, path("scratch", &scratch.unwrap_or_default())?]
            .concat();
        let shard =
            [path("start", &here(std::env::current_dir())?)?, path("study", self.study)?, list("flags", &self.flags)?]
                .concat();
        let submit =
            format!("gpus={}\n{}", quoted(self.gpus.as_deref().unwrap_or(""))?, list("options", self.options)?);
        for (name, text, own) in [
            ("shard.sbatch", include_str!("shard.sbatch"), jobs.clone() + &shard),
            ("merge.sbatch", include_str!("merge.sbatch"), jobs),
            (SUBMIT, include_str!("submit.sh"), submit),
        ] {
            let text = text.replace("# SETTINGS\n", &format!("{common}{own}"));
            replace(&out.join("slurm").join(name), |file| file.write_all(text.as_bytes()))?;
        }
        Ok(self.out.join("slurm").join(SUBMIT))
    }
}

/// The script prints the jobs' numbers.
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

fn path(name: &str, path: &Path) -> Result<String> {
    let text = path.to_str().ok_or_else(|| Error::in_file(path, "this path is not UTF-8").help("rename it"))?;
    Ok(format!("{name}={}\n", quoted(text)?))
}

fn list(name: &str, words: &[String]) -> Result<String> {
    Ok(format!("{name}=({})\n", words.iter().map(|word| quoted(word)).collect::<Result<Vec<_>>>()?.join(" ")))
}
