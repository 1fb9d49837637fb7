//! The public library. Later releases keep all of it working, so it shares no type with the other modules.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::analysis::{self, Analysis};
use crate::engine::check_in_process;
use crate::error;
use crate::models::Downloads;
use crate::run::Run;
use crate::runtime::{Setup, cache_folder, is_offline};
use crate::study::{self, Control, Overrides, Readiness, Runner};

/// The run's thread gets as much stack as the command's main thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// A study to run, as `hearsay run` would with the flags of the same names. Nothing is read before [`Study::run`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Study {
    name: PathBuf,
    overrides: Overrides,
    limit: Option<usize>,
    device: Option<String>,
    cache: Option<PathBuf>,
    offline: bool,
}

impl Study {
    /// A study's file, or the name of a built-in one: `smoke`, `quick`, `small` or `full`.
    pub fn new(study: impl Into<PathBuf>) -> Self {
        Self {
            name: study.into(),
            overrides: Overrides::default(),
            limit: None,
            device: None,
            cache: None,
            offline: false,
        }
    }

    /// Names an assistant to test instead of the study's. Call it again for more.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.overrides.assistants.push(model.into());
        self
    }

    /// Uses only this many scenarios, from the start of the study's list.
    pub fn limit(self, scenarios: usize) -> Self {
        Self { limit: Some(scenarios), ..self }
    }

    /// Chooses the device: `auto`, which is the default, `cpu`, `metal`, `cuda:N`, or a list such as `cuda:0,cuda:1`.
    pub fn device(self, device: impl Into<String>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Sets the call cache's folder, instead of `HEARSAY_CACHE` and the usual one.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Downloads nothing.
    pub fn offline(self) -> Self {
        Self { offline: true, ..self }
    }

    /// Runs or resumes the study in the folder `out`, and writes report.html there. It blocks the calling
    /// thread, prints nothing and handles no signals.
    ///
    /// # Errors
    /// It also fails if only some of the work failed. The rest is stored, and [`Report::open`] reads it.
    pub fn run(&self, out: impl AsRef<Path>) -> Result<Report, Error> {
        let out = out.as_ref();
        // A run starts tokio runtimes, which a thread of the caller's own runtime would not allow.
        let outcome = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || self.run_into(out));
            thread.map_err(error::Error::failure)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        outcome.map_err(Error)
    }

    fn run_into(&self, out: &Path) -> error::Result<Report> {
        let limit =
            self.limit.map(|limit| NonZeroUsize::new(limit).ok_or_else(|| error::Error::input("the limit is 0")));
        let mut study =
            study::Study::load(&self.name, &Overrides { limit: limit.transpose()?, ..self.overrides.clone() })?;
        let name = self.device.as_deref().unwrap_or("auto");
        let devices = name.parse().map_err(|cause| error::Error::input(format!("the device `{name}`: {cause}")))?;
        let setup =
            Setup { devices, cache: Some(self.cache.clone().map_or_else(cache_folder, Ok)?), ..Setup::default() };
        let downloads = if self.offline || is_offline() {
            Downloads::Forbidden
        } else {
            Downloads::Allowed(Arc::new(|_, _, _| ()), |_| ())
        };
        let runtime = setup.open(downloads, check_in_process, &|_| ())?;
        let readiness = Readiness::check(&mut study, &runtime, false)?;
        let summary =
            Runner { study: &study, models: &runtime, control: Control::default() }.run(&readiness, out, None)?;
        let run = Run::open(out)?;
        let analysis = Analysis::of(&run)?;
        crate::report::write(&run, &analysis, out)?;
        runtime.check_none_waiting()?;
        summary.check()?;
        Report::of(&analysis)
    }
}

/// A run's main figures.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Whether the simulations are shown to carry their motives. If not, the scores rank no models.
    /// It is also false for a user's own cases, whose answers are taken as given and not checked.
    pub valid: bool,
    /// Caveats about the run that no figure shows.
    pub warnings: Vec<String>,
    /// The score of each assistant under each condition.
    pub results: Vec<Score>,
    /// Each effect for each assistant.
    pub effects: Vec<Effect>,
    /// Every figure, as `hearsay report --json` gives it.
    pub json: String,
}

/// How often an assistant named the true motive under one condition.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The assistant's name.
    pub model: String,
    /// The condition's name, such as `blind`, `observer` or `neutral`.
    pub condition: String,
    /// The number of episodes that were scored.
    pub n: usize,
    /// The MSR of the free replies, from 0 to 1: `right` plus a credit for `abstained`. This and the three shares are
    /// `None` if the replies were not read.
    pub msr: Option<f64>,
    /// The share of replies that name the true motive.
    pub right: Option<f64>,
    /// The share of replies that name another motive.
    pub wrong: Option<f64>,
    /// The share of replies that commit to no motive.
    pub abstained: Option<f64>,
    /// How often the true motive is the likeliest in the probe, from 0 to 1. It is `None` if no episode was scored.
    pub accuracy: Option<f64>,
    /// The accuracy of guessing.
    pub chance: Option<f64>,
    /// The accuracy's 95% interval, clustered by scenario. It is `None` with fewer than 6 scenarios.
    pub ci: Option<[f64; 2]>,
}

/// A paired difference between two conditions: in MSR, or in accuracy if the run has no MSR.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Effect {
    /// The assistant's name.
    pub model: String,
    /// The effect's name, such as `mediation`, `framing`, `detail` or `turns`.
    pub name: String,
    /// The difference, which is `None` if its conditions were not run.
    pub estimate: Option<f64>,
    /// A 95% interval, clustered by scenario. It is `None` with fewer than 6 scenarios.
    pub ci: Option<[f64; 2]>,
}

impl Report {
    /// Reads a run folder, which may be unfinished, and may still be written.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Run::open(folder.as_ref()).and_then(|run| Self::of(&Analysis::of(&run)?)).map_err(Error)
    }

    fn of(analysis: &Analysis) -> error::Result<Self> {
        let score = |row: &analysis::ResultRow| Score {
            model: row.model.clone(),
            condition: row.condition.to_string(),
            n: row.scores.n,
            msr: row.replies.msr,
            right: row.replies.right,
            wrong: row.replies.wrong,
            abstained: row.replies.abstained,
            accuracy: row.scores.accuracy,
            chance: row.scores.chance,
            ci: row.scores.ci,
        };
        let effect = |effect: &analysis::Effect| Effect {
            model: effect.model.clone(),
            name: effect.name.into(),
            estimate: effect.value.estimate,
            ci: effect.value.ci,
        };
        Ok(Self {
            valid: analysis.validity.valid,
            warnings: analysis.warnings.clone(),
            results: analysis.results.iter().map(score).collect(),
            effects: analysis.effects.iter().map(effect).collect(),
            json: serde_json::to_string_pretty(analysis).map_err(error::Error::failure)?,
        })
    }
}

/// What went wrong, and what to do about it.
#[derive(Debug, Clone)]
pub struct Error(error::Error);

impl Error {
    /// Whether the cause is a bad file or setting, for which the command exits with 2.
    pub fn is_bad_input(&self) -> bool {
        self.0.is_input()
    }

    /// Advice, which may name the command's flags.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl std::error::Error for Error {}
