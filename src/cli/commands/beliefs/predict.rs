//! `hearsay beliefs forecast`, `what-if` and `eval`, which are the commands that open a trained model and predict
//! with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{backbone, identify, non_empty, parse_share, read, refuse_overwriting, say, with_context};
use crate::beliefs::evaluate::{Settings, evaluate};
use crate::beliefs::record::Record;
use crate::beliefs::time::{Timestamp, date_of, day_of};
use crate::beliefs::{self, ExternalForecasts, Forecast, ForecastSettings, Horizon, MarketState, Model, ModelCard};
use crate::cli::engine_args::EngineArgs;
use crate::cli::output::{print, print_json};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{UserFile, replace};
use crate::models::ModelName;
use crate::report;
use crate::runtime::{Models, Runtime};

/// The user is warned if an interval's newest outcome is more than this many days before the predicted price.
const MAX_CALIBRATION_AGE: i64 = 7;

/// The number of market ids that an error lists.
const MAX_LISTED_MARKETS: usize = 20;

#[derive(clap::Args)]
struct TrainedArgs {
    /// Folder of a model from `hearsay beliefs train`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The LLM that the model was trained on (its backbone), if that has moved or has another name on this machine
    #[arg(long)]
    model: Option<String>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ForecastArgs {
    #[command(flatten)]
    trained: TrainedArgs,
    /// Records from `hearsay beliefs import`, or from SWM-Bench. Earlier records' errors calibrate later intervals
    #[arg(value_name = "RECORDS", required = true)]
    records: Vec<PathBuf>,
    /// How much of the news the model sees
    /// [default: forecast if a price to predict is not known yet, otherwise nowcast]
    #[arg(long, value_enum)]
    horizon: Option<Horizon>,
    /// Predict only this market
    #[arg(long, value_name = "ID")]
    market: Option<String>,
    /// Predict only each market's newest record
    #[arg(long)]
    latest: bool,
    /// Target coverage of the prediction intervals, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.9, value_parser = parse_share)]
    level: f64,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(clap::Args)]
pub struct WhatIfArgs {
    #[command(flatten)]
    trained: TrainedArgs,
    /// Records of the market. The prediction starts from its newest price
    #[arg(value_name = "RECORDS", required_unless_present = "question", conflicts_with = "question")]
    records: Vec<PathBuf>,
    /// A hypothetical event on day 1; repeat for an event on each following day
    #[arg(long = "event", value_name = "TEXT", required = true, value_parser = non_empty)]
    events: Vec<String>,
    /// Number of days to predict [default: one for each event]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=365))]
    days: Option<u16>,
    /// The market to use, if the records have several
    #[arg(long, value_name = "ID", conflicts_with = "question")]
    market: Option<String>,
    /// A market's question, to use with --price instead of records
    #[arg(long, value_name = "TEXT", requires = "price", value_parser = non_empty)]
    question: Option<String>,
    /// Current price of the --question market, from 0 to 1
    #[arg(long, requires = "question", conflicts_with = "records", value_parser = parse_share)]
    price: Option<f64>,
    /// Target coverage of the first day's prediction interval, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.9, value_parser = parse_share, conflicts_with = "question")]
    level: f64,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(clap::Args)]
pub struct EvalArgs {
    #[command(flatten)]
    trained: TrainedArgs,
    /// Records to test on. If they have scores from `attribute`, two results that use hindsight are added: the model
    /// when told which articles mattered (the oracle), and every method on only the moves that an article explains
    #[arg(value_name = "RECORDS", required = true)]
    records: Vec<PathBuf>,
    /// Test on the prices from this date on [default: after the last day used in training]
    #[arg(long, value_name = "DATE")]
    from: Option<Timestamp>,
    /// Another model's forecasts to compare with, in the columns market_id, date and p; repeat for more
    #[arg(long, value_name = "FILE")]
    forecasts: Vec<PathBuf>,
    /// One baseline simply asks an LLM for the next price. Name that LLM, or `none` to skip this baseline
    /// [default: the LLM that the model was trained on]
    #[arg(long, value_name = "MODEL")]
    prompted: Option<String>,
    /// Target coverage of the prediction intervals, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.9, value_parser = parse_share)]
    level: f64,
    /// File to write the HTML report to [default: DIR/report.html]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

impl TrainedArgs {
    fn open<'a>(&self, runtime: &'a Runtime) -> Result<(Model<'a>, ModelCard, ModelName)> {
        let card = ModelCard::read(&self.folder)?;
        let name = self.model.as_ref().unwrap_or(&card.backbone.name);
        let explain = |error: Error| match self.model {
            Some(_) => error,
            None => Error { message: format!("the model's backbone is `{name}`: {error}"), ..error }
                .help("make it available on this machine, or give its location with --model"),
        };
        let (source, identity) = identify(name, runtime).map_err(explain)?;
        if identity.hashes != card.backbone.hashes {
            let cause =
                format!("this model was trained on `{}`, and `{name}` here has other files", card.backbone.name);
            return Err(Error::in_file(&self.folder, cause).help("name that backbone with --model, or train again"));
        }
        let model = Model::load(&self.folder, &card, backbone(&source, card.tune, card.rank, 0, runtime)?)?;
        Ok((model, card, source))
    }
}

/// Returns the records of `market`, or all records if it is `None`.
fn of_market<'a>(records: &'a [Record], market: Option<&str>) -> Result<Vec<&'a Record>> {
    let Some(id) = market else { return Ok(records.iter().collect()) };
    let selected: Vec<_> = records.iter().filter(|record| record.market_id == id).collect();
    if selected.is_empty() {
        let suggestion = did_you_mean(id, records.iter().map(|record| record.market_id.as_str()));
        return Err(Error::input(format!("no record has the market `{id}`"))
            .help(format!("{suggestion}{}", list_markets(records))));
    }
    Ok(selected)
}

fn list_markets(records: &[Record]) -> String {
    let mut ids = Vec::from_iter(records.iter().map(|record| record.market_id.as_str()).collect::<BTreeSet<_>>());
    if ids.len() > MAX_LISTED_MARKETS {
        ids.truncate(MAX_LISTED_MARKETS);
        ids.push("…");
    }
    format!("The markets are: {}", ids.join(", "))
}

/// Keeps the newest record of each market.
fn newest(mut records: Vec<&Record>) -> Vec<&Record> {
    records.sort_by(|a, b| a.market_id.cmp(&b.market_id).then(b.target_time().total_cmp(&a.target_time())));
    records.dedup_by_key(|record| record.market_id.clone());
    records
}

fn warn_of_stale_intervals(forecasts: &[Forecast]) {
    let is_stale = |forecast: &&Forecast| day_of(forecast.t) - day_of(forecast.calibrated_until) > MAX_CALIBRATION_AGE;
    if let Some(stale) = forecasts.iter().find(is_stale) {
        say(format!(
            "warning: the interval for {} was last calibrated on {}; add the records of the days in between",
            date_of(stale.t),
            date_of(stale.calibrated_until)
        ));
    }
}

pub fn forecast(args: &ForecastArgs) -> Result<()> {
    let all = read(&args.records)?;
    let runtime = args.engine.runtime(true)?;
    let records = of_market(&all, args.market.as_deref())?;
    let records = if args.latest { newest(records) } else { records };
    let (mut model, card, _) = args.trained.open(&runtime)?;
    let in_sample = records.iter().filter(|record| record.target_time() <= card.trained_until()).count();
    if in_sample > 0 {
        say(format!(
            "warning: the model was trained on days up to {}, which include {in_sample} of these records",
            date_of(card.trained_until())
        ));
    }
    let is_live = records.iter().any(|record| record.target.is_none());
    let horizon = args.horizon.unwrap_or(if is_live { Horizon::Forecast } else { Horizon::Nowcast });
    if is_live && horizon == Horizon::Nowcast {
        say("warning: a nowcast's interval is valid only once its record has the whole day's news".into());
    }
    let settings = ForecastSettings { horizon, level: args.level, known: &all };
    let forecasts =
        with_context(&runtime, |context| beliefs::forecast(&mut model, &card, &records, settings, context))?;
    warn_of_stale_intervals(&forecasts);
    if args.trained.json {
        print_json(&forecasts)
    } else {
        forecasts.iter().map(report::beliefs::forecast).try_for_each(print)
    }
}

pub fn what_if(args: &WhatIfArgs) -> Result<()> {
    let days = args.days.map_or(args.events.len(), usize::from);
    if days < args.events.len() {
        return Err(Error::input(format!("{} events do not fit in --days {days}", args.events.len()))
            .help("each --event has a day of its own; raise --days"));
    }
    let all;
    let market = if let Some((question, price)) = args.question.as_ref().zip(args.price) {
        MarketState::from_price(question, price)
    } else {
        all = read(&args.records)?;
        let [record] = newest(of_market(&all, args.market.as_deref())?)[..] else {
            return Err(Error::input("the records have several markets")
                .help(format!("choose one with --market. {}", list_markets(&all))));
        };
        MarketState::from_record(record, &all)
    };
    let runtime = args.engine.runtime(true)?;
    let (mut model, card, _) = args.trained.open(&runtime)?;
    if card.nowcast.shrinkage.predicts_no_change() {
        say("warning: this model did not beat “no change” in validation, so do not trust these moves".into());
    }
    let rollout = with_context(&runtime, |context| {
        beliefs::what_if(&mut model, &card, &market, &args.events, days, args.level, context)
    })?;
    warn_of_stale_intervals(rollout.nowcast.as_slice());
    if args.trained.json {
        return print_json(&rollout);
    }
    print(report::beliefs::rollout(&rollout))?;
    let Some(nowcast) = &rollout.nowcast else { return Ok(()) };
    print(format!("\nThe nowcast of day 1, with this event as its only news:\n{}", report::beliefs::forecast(nowcast)))
}

pub fn eval(args: &EvalArgs) -> Result<()> {
    let out = args.out.clone().unwrap_or_else(|| args.trained.folder.join(report::PAGE));
    refuse_overwriting(&out, args.records.iter().chain(&args.forecasts))?;
    let external = args
        .forecasts
        .iter()
        .map(|path| ExternalForecasts::read(&UserFile::read(path)?))
        .collect::<Result<Vec<_>>>()?;
    let records = read(&args.records)?;
    let runtime = args.engine.runtime(true)?;
    let (model, card, source) = args.trained.open(&runtime)?;
    let prompted = match args.prompted.as_deref() {
        Some("none") => None,
        Some(name) => Some(runtime.open(&ModelName::resolve(name, Path::new(""))?, None)?),
        None => Some(runtime.open(&source, None)?),
    };
    let settings = Settings {
        from: args.from.map(|from| from.start),
        level: args.level,
        prompted: prompted.as_deref(),
        external: &external,
    };
    let evaluation = with_context(&runtime, |context| evaluate(model, &card, &records, &settings, context))?;
    let page = report::beliefs::page(&evaluation)?;
    replace(&out, |to| to.write_all(page.as_bytes()))?;
    say(format!("wrote {}", out.display()));
    if args.trained.json { print_json(&evaluation) } else { print(report::beliefs::evaluation(&evaluation)) }
}
