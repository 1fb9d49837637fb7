//! `hearsay annotate`: collects people's ratings and guesses, in a browser or in files.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use crate::annotate::import::{self, Imported};
use crate::annotate::server::Server;
use crate::annotate::sheets::{self, SheetFormat};
use crate::annotate::{Ledger, Medium, Rules, Workload, answers};
use crate::cli::output::{note, print};
use crate::error::{Error, Result};
use crate::files::{UserFile, table};
use crate::report;
use crate::run::Run;
use crate::social::HumanTask;

#[derive(clap::Subcommand)]
pub enum Annotate {
    /// Collect people's ratings and guesses in a web app
    Serve {
        /// The run folder
        dir: PathBuf,
        /// The address to listen on. Unless it is a loopback address, each rater must be named with --rater
        #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS")]
        host: IpAddr,
        /// The port to listen on; 0 picks any free port
        #[arg(long, default_value_t = 8600)]
        port: u16,
        #[command(flatten)]
        plan: PlanArgs,
    },
    /// Write a sheet of items for each rater, or export all the answers so far
    Export {
        /// The run folder
        dir: PathBuf,
        /// What to write
        #[arg(long, value_enum)]
        format: Format,
        /// A new or empty folder for the sheets. With --format answers, a file, or - for stdout
        #[arg(long, value_name = "PATH")]
        out: PathBuf,
        #[command(flatten)]
        plan: PlanArgs,
    },
    /// Import raters' answers from filled-in sheets or from Label Studio exports
    Import {
        /// The run folder
        dir: PathBuf,
        /// Filled-in CSV sheets, or Label Studio exports in JSON or JSON-MIN format
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// A CSV sheet for each rater to fill in
    Csv,
    /// Tasks and a labelling configuration for Label Studio
    LabelStudio,
    /// One CSV file of every answer that is stored
    Answers,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// The name of a rater to make a link or a sheet for; repeat for more
    #[arg(long = "rater", value_name = "NAME")]
    raters: Vec<String>,
    /// Assign only this task; repeat for more [default: every task that the run has the texts for]
    #[arg(long = "task", value_enum, value_name = "TASK")]
    tasks: Vec<HumanTask>,
    /// Number of raters for each item
    #[arg(long, short = 'k', default_value = "3", value_name = "K")]
    per_item: NonZeroUsize,
    /// Maximum number of items for one rater, not counting attention checks
    #[arg(long, value_name = "N")]
    per_rater: Option<NonZeroUsize>,
}

impl PlanArgs {
    fn rules(&self, medium: Medium) -> Rules {
        let max_items_per_rater = self.per_rater.map_or(usize::MAX, usize::from);
        Rules { tasks: self.tasks.clone(), raters_per_item: self.per_item.get(), max_items_per_rater, medium }
    }
}

pub fn run(command: &Annotate) -> Result<()> {
    match command {
        Annotate::Serve { dir, host, port, plan } => {
            let ledger = Ledger::open(dir, plan.rules(Medium::Browser))?;
            let Workload { items, missing_ratings, min_raters, raters_for_first_figure } = ledger.workload();
            ledger.excluded_raters().iter().for_each(|name| warn_of_exclusion(name));
            let server = Server::bind(ledger, (*host, *port).into(), &plan.raters, warn_of_exclusion)?;
            note(format!(
                "{items} items need {missing_ratings} more ratings and guesses, from at least {min_raters} raters; a first \
                 figure takes {raters_for_first_figure}"
            ));
            print(server.links()?.join("\n"))?;
            note("Ctrl-C stops the server; every answer is on disk as soon as it is given");
            server.run()
        }
        Annotate::Export { dir, format: Format::Answers, out, .. } => {
            let run = Run::open(dir)?;
            let rows = answers::rows(&run)?;
            super::export::write(out, |out| table::write(out, answers::COLUMNS, rows))
        }
        Annotate::Export { dir, format: Format::Csv, out, plan } => export(dir, SheetFormat::Csv, out, plan),
        Annotate::Export { dir, format: Format::LabelStudio, out, plan } => {
            export(dir, SheetFormat::LabelStudio, out, plan)
        }
        Annotate::Import { dir, files } => {
            let files = files.iter().map(|path| UserFile::read(path)).collect::<Result<Vec<_>>>()?;
            let rules = Rules { tasks: Vec::new(), raters_per_item: 0, max_items_per_rater: 0, medium: Medium::Sheets };
            let mut ledger = Ledger::open(dir, rules)?;
            let Imported { new, known, blank, superseded } = import::import(&mut ledger, &files)?;
            ledger.excluded_raters().iter().for_each(|name| warn_of_exclusion(name));
            if superseded > 0 {
                note(format!("answers that are not stored, as their episodes have been edited since: {superseded}"));
            }
            print(format!("{new} answers stored; {known} were there already, and {blank} are blank"))
        }
    }
}

fn warn_of_exclusion(rater: &str) {
    note(format!("warning: {rater} has failed over a third of the attention checks, so their answers are left out"));
}

fn export(dir: &Path, format: SheetFormat, out: &Path, plan: &PlanArgs) -> Result<()> {
    if plan.tasks.contains(&HumanTask::Reveal) {
        return Err(Error::input("a sheet would show every level of `reveal` at once")
            .help("use `hearsay annotate serve` for it"));
    }
    let mut ledger = Ledger::open(dir, plan.rules(Medium::Sheets))?;
    let sheets = sheets::export(&mut ledger, &plan.raters, format, out)?;
    print(report::table(
        ["sheet", "questions"],
        sheets.iter().map(|(path, rows)| [path.display().to_string(), rows.to_string()]),
    ))?;
    let Workload { items, missing_ratings, .. } = ledger.workload();
    note(format!("after these sheets, the {items} items need {missing_ratings} more ratings and guesses"));
    Ok(())
}
