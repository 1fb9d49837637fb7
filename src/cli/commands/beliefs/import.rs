//! `hearsay beliefs import`, which builds records from price files and news feeds, and says what it counted and left
//! out.

use std::path::{Path, PathBuf};

use clap::value_parser;

use super::{non_empty, refuse_overwriting, refuse_shared_stdout, say, write};
use crate::beliefs::import::{self, Counts, Feed, PriceOptions, Ranker, Series, Settings, Unit};
use crate::cli::engine_args::EngineArgs;
use crate::cli::output::print_json;
use crate::engine::Encoder;
use crate::error::Result;
use crate::files::UserFile;
use crate::models::{ModelFiles, ModelName};

#[derive(clap::Args)]
pub struct Args {
    /// Price histories: Polymarket's or Kalshi's API replies or CSV exports, or a table of dates and prices
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    prices: Vec<PathBuf>,
    /// News articles as JSON Lines or CSV, each with a title and a date
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    news: Vec<PathBuf>,
    /// Import only this outcome from a file that has several; repeat for more [default: all]
    #[arg(long = "outcome", value_name = "NAME")]
    outcomes: Vec<String>,
    /// The markets' question. {outcome} and {file} are replaced by each market's outcome and file name
    #[arg(long, value_name = "TEXT", value_parser = non_empty)]
    question: Option<String>,
    /// Group all these markets under this id, such as one election's, so that `eval` does not treat them as independent
    /// [default: the event in the file, or one per market]
    #[arg(long, value_name = "ID", value_parser = non_empty)]
    event: Option<String>,
    /// Unit of the prices in tables [default: cents if most are above 1, otherwise dollars]
    #[arg(long, value_enum)]
    unit: Option<Unit>,
    /// Treat a price that has a date but no time as that day's closing price, and not its opening price
    #[arg(long)]
    closing: bool,
    /// Number of days of prices in each record
    #[arg(long, value_name = "DAYS", default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    history: u16,
    /// Maximum number of articles in each record
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = value_parser!(u16).range(2..))]
    articles: u16,
    /// How to rank articles by relevance to the question: with bm25, or with a BERT embedding model
    #[arg(long, value_name = "bm25|MODEL", default_value = "bm25")]
    rank: String,
    /// Also write a record for the day after each market's last price, for `forecast --latest`
    #[arg(long)]
    latest: bool,
    /// File to write the records to, as JSON Lines; - is standard output
    #[arg(long, value_name = "RECORDS")]
    out: PathBuf,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> Result<()> {
    refuse_overwriting(&args.out, args.prices.iter().chain(&args.news))?;
    refuse_shared_stdout(&args.out, args.json)?;
    let options = PriceOptions {
        outcomes: args.outcomes.clone(),
        question: args.question.clone(),
        event: args.event.clone(),
        unit: args.unit,
        closing: args.closing,
    };
    let markets = import::read_all(&read_files(&args.prices)?, &options, &say)?;
    let feed = Feed::read(&read_files(&args.news)?)?;
    let settings = Settings { history: args.history.into(), articles: args.articles.into(), latest: args.latest };
    let (records, counts) = import::records(&markets, &feed, &ranker(args, &markets, &feed)?, &settings)?;
    write(&records, &args.out)?;
    describe(&counts).into_iter().for_each(say);
    if args.json { print_json(&counts) } else { Ok(()) }
}

fn read_files(paths: &[PathBuf]) -> Result<Vec<UserFile>> {
    paths.iter().map(|path| UserFile::read(path).map_err(|error| error.or_help("check the path"))).collect()
}

fn ranker(args: &Args, markets: &[Series], feed: &Feed) -> Result<Ranker> {
    if args.rank.eq_ignore_ascii_case("bm25") {
        return Ok(Ranker::by_bm25(markets, feed));
    }
    let model = ModelName::resolve(&args.rank, Path::new(""))?;
    let runtime = args.engine.runtime(false)?;
    let mut encoder = Encoder::load(&ModelFiles::locate(&model.source, &runtime.downloads)?, &runtime.options.kernels)?;
    say(format!("embedding {} articles with {}", feed.entries.len(), model.name));
    let ranker = Ranker::by_embeddings(markets, feed, |texts| encoder.embed(texts))?;
    if encoder.truncated_texts > 0 {
        say(format!("texts that were truncated to the embedding model's context: {}", encoder.truncated_texts));
    }
    Ok(ranker)
}

fn describe(counts: &Counts) -> Vec<String> {
    let Counts { records, markets, articles, articles_without_time, excluded_without_time, .. } = counts;
    let mut lines = vec![format!("markets: {markets}, articles: {articles}, records written: {records}")];
    let others = [
        (counts.records_without_news, "records with no news".into()),
        (counts.empty_prices, "rows with no price".into()),
        (counts.missing_days, "days with no price, which get no record".into()),
        (counts.duplicate_articles, "duplicate articles, left out".into()),
        (counts.too_short.len(), format!("markets with too few days for a record ({})", counts.too_short.join(", "))),
    ];
    lines.extend(others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}")));
    if *articles_without_time > 0 {
        lines.push(format!(
            "articles with a date but no time, which count as known at the end of that day: {articles_without_time}; \
             this keeps {excluded_without_time} of them out of a record that predicts the same day's price"
        ));
    }
    lines
}
