//! Evaluates a model on test records. It scores the model, the baselines and the oracle against the realised moves,
//! for both horizons, and measures the coverage of the prediction intervals.

mod clusters;

use serde::Serialize;

use self::clusters::{ClusterSummary, Clustering};
use super::baselines::{ExternalForecasts, prompted};
use super::context::JobContext;
use super::forecast::{Forecast, ForecastSettings, forecast_with_inferences};
use super::input::Horizon;
use super::metrics::{ForecastMetrics, MetricEstimate, MovePair};
use super::model::card::ModelCard;
use super::model::conformal::covers;
use super::model::loss::posterior;
use super::model::{Inference, Model};
use super::record::Record;
use super::time::date_of;
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::stats;

#[derive(Serialize)]
pub struct Evaluation<'a> {
    pub records: usize,
    /// The number of records that have no target, or one before the test period.
    pub skipped: usize,
    pub from: String,
    pub to: String,
    pub clusters: ClusterSummary,
    pub warnings: Vec<String>,
    pub results: Vec<MethodResult>,
    pub coverage: Vec<Coverage>,
    #[serde(skip)]
    pub nowcasts: Vec<RecordNowcast<'a>>,
}

pub struct RecordNowcast<'a> {
    pub record: &'a Record,
    pub nowcast: Forecast,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subset {
    All,
    /// The records in which the posterior found an article that explains the move.
    Attributed,
}

impl Subset {
    pub const ALL: [Self; 2] = [Self::All, Self::Attributed];

    fn contains(self, record: &Record) -> bool {
        self == Self::All || record.is_attributed()
    }
}

/// The metrics of one method, for one horizon and one subset.
#[derive(Serialize)]
pub struct MethodResult {
    pub horizon: Horizon,
    pub subset: Subset,
    pub method: String,
    /// This is false for the oracle, whose weights have seen the answer.
    pub usable: bool,
    /// Whether the records were chosen by their answers.
    pub hindsight: bool,
    /// The number of records for which the method gave no price. They count neither for it nor against it.
    pub missing: usize,
    #[serde(flatten)]
    pub metrics: ForecastMetrics,
}

#[derive(Serialize)]
pub struct Coverage {
    pub horizon: Horizon,
    pub level: f64,
    /// The share of prices that fell in their interval.
    pub covered: MetricEstimate,
    pub mean_width: f64,
}

pub struct Settings<'a> {
    /// The start of the test period. By default it is just after the last target that the model was trained on.
    pub from: Option<f64>,
    /// The coverage that the intervals aim at.
    pub level: f64,
    /// The LLM of the prompted baseline. It is first called after the model is dropped, so they never share memory.
    pub prompted: Option<&'a dyn Llm>,
    pub external: &'a [ExternalForecasts],
}

/// One way to predict, with its move for each test record.
struct Method {
    name: String,
    is_oracle: bool,
    moves: Vec<Option<f64>>,
}

impl Method {
    fn new(name: &str, moves: impl Iterator<Item = Option<f64>>) -> Self {
        Self { name: name.into(), is_oracle: false, moves: moves.collect() }
    }
}

/// The records to test on, sorted by time. There is at least one.
struct TestSet<'a> {
    records: Vec<&'a Record>,
    /// The realised move of each record.
    realised: Vec<f64>,
    clustering: Clustering,
}

pub fn evaluate<'a>(
    mut model: Model,
    card: &ModelCard,
    all_records: &'a [Record],
    settings: &Settings,
    context: &JobContext,
) -> Result<Evaluation<'a>> {
    let test_set = TestSet::select(all_records, card, settings.from)?;
    let records = &test_set.records;
    let mut by_horizon = Vec::new();
    for horizon in Horizon::ALL {
        let settings = ForecastSettings { horizon, level: settings.level, known: all_records };
        by_horizon.push((horizon, forecast_with_inferences(&mut model, card, records, settings, context)?));
    }
    drop(model);

    let mut results = Vec::new();
    let mut coverage = Vec::new();
    let mut nowcasts = Vec::new();
    for (horizon, (forecasts, inferences)) in by_horizon {
        let mut methods = vec![
            Method::new("swm", forecasts.iter().map(|forecast| Some(forecast.change))),
            Method::new("swm-unshrunk", forecasts.iter().map(|forecast| Some(forecast.unshrunk))),
        ];
        methods.extend(baselines(records, &inferences, card, settings, context)?);
        if test_set.has(Subset::Attributed) {
            methods.push(oracle(records, &inferences));
        }
        for subset in Subset::ALL.into_iter().filter(|subset| test_set.has(*subset)) {
            results.extend(methods.iter().map(|method| test_set.score(method, horizon, subset)));
        }
        coverage.push(test_set.coverage(&forecasts));
        if horizon == Horizon::Nowcast {
            nowcasts =
                records.iter().zip(forecasts).map(|(record, nowcast)| RecordNowcast { record, nowcast }).collect();
        }
    }
    Ok(Evaluation {
        records: records.len(),
        skipped: all_records.len() - records.len(),
        from: date_of(records[0].target_time()),
        to: date_of(records[records.len() - 1].target_time()),
        clusters: test_set.clustering.summary(),
        warnings: test_set.warnings(card, settings.external),
        results,
        coverage,
        nowcasts,
    })
}

fn baselines(
    records: &[&Record],
    inferences: &[Inference],
    card: &ModelCard,
    settings: &Settings,
    context: &JobContext,
) -> Result<Vec<Method>> {
    let inputs = || inferences.iter().map(|inference| &inference.input);
    let mut methods = Vec::new();
    let by_record: Vec<_> = inputs().map(|input| card.baselines.predict(input)).collect();
    for (index, (name, _)) in by_record[0].iter().enumerate() {
        let moves = by_record.iter().map(|predictions| predictions[index]).map(|(_, change)| Some(change));
        methods.push(Method::new(name, moves));
    }
    if let Some(llm) = settings.prompted {
        let replies = context.run_calls("asking for prices", inputs().map(|input| prompted(llm, input)))?;
        methods.push(Method::new("prompted", replies.into_iter().map(|reply| reply.ok().flatten())));
    }
    for file in settings.external {
        // The prefix keeps a file from taking another method's name.
        methods.push(Method::new(&format!("file:{}", file.name), records.iter().map(|record| file.predict(record))));
    }
    Ok(methods)
}

/// The world model's moves, weighted by the posterior instead of the prior.
fn oracle(records: &[&Record], inferences: &[Inference]) -> Method {
    let moves = records
        .iter()
        .zip(inferences)
        .map(|(record, Inference { input, output })| Some(output.weighted_move(&posterior(record, input))));
    Method { is_oracle: true, ..Method::new("swm-oracle", moves) }
}

impl<'a> TestSet<'a> {
    fn select(all_records: &'a [Record], card: &ModelCard, from: Option<f64>) -> Result<Self> {
        let is_in_period = |time: f64| from.map_or(time > card.trained_until(), |from| time >= from);
        let mut records: Vec<_> =
            all_records.iter().filter(|record| record.target.is_some_and(|target| is_in_period(target.t))).collect();
        records.sort_by(|a, b| a.cmp_by_time(b));
        if records.is_empty() {
            let period = match from {
                Some(_) => "on or after --from".into(),
                None => format!("after {}, the last day used in training", date_of(card.trained_until())),
            };
            return Err(Error::input(format!("no record has a target {period}"))
                .help("give later records, or hold out days with `hearsay beliefs train --until`"));
        }
        let realised = records.iter().filter_map(|record| record.change()).collect();
        Ok(Self { clustering: Clustering::of(&records), realised, records })
    }

    fn has(&self, subset: Subset) -> bool {
        self.records.iter().any(|record| subset.contains(record))
    }

    fn score(&self, method: &Method, horizon: Horizon, subset: Subset) -> MethodResult {
        let indices: Vec<_> = (0..self.records.len()).filter(|index| subset.contains(self.records[*index])).collect();
        let metrics = self.clustering.widest(ForecastMetrics::widened, |clusters| {
            let pair = |&index: &usize| {
                Some(MovePair {
                    cluster: clusters[index],
                    predicted: method.moves[index]?,
                    realised: self.realised[index],
                })
            };
            ForecastMetrics::of(&indices.iter().filter_map(pair).collect::<Vec<_>>())
        });
        MethodResult {
            horizon,
            subset,
            method: method.name.clone(),
            usable: !method.is_oracle,
            hindsight: subset == Subset::Attributed,
            missing: indices.len() - metrics.n,
            metrics,
        }
    }

    /// `forecasts` has one forecast for each record.
    fn coverage(&self, forecasts: &[Forecast]) -> Coverage {
        let hit = |(forecast, change): (&Forecast, &f64)| f64::from(covers(forecast.interval, forecast.last + change));
        let covered = self.clustering.widest(MetricEstimate::widened, |clusters| {
            stats::clustered(clusters.iter().zip(forecasts.iter().zip(&self.realised).map(hit)), 0.0..=1.0).into()
        });
        let widths = forecasts.iter().map(|Forecast { interval: [low, high], .. }| high - low);
        Coverage {
            horizon: forecasts[0].horizon,
            level: forecasts[0].level,
            covered,
            mean_width: stats::mean(widths).unwrap_or(0.0),
        }
    }

    fn warnings(&self, card: &ModelCard, external: &[ExternalForecasts]) -> Vec<String> {
        let mut warnings = vec![format!(
            "`{}` may have read about this period, and about how these markets ended. Only days after its training \
             cut-off are free of such contamination.",
            card.backbone.name
        )];
        let in_sample = self.records.iter().filter(|record| record.target_time() <= card.trained_until()).count();
        if in_sample > 0 {
            warnings.push(format!(
                "{in_sample} of these records are from days used in training, so the results are optimistic."
            ));
        }
        if !self.has(Subset::Attributed) {
            warnings.push(
                "None of these records has attributed news, so there is no oracle and no attributed subset.".into(),
            );
        }
        for file in external {
            if self.records.iter().all(|record| file.predict(record).is_none()) {
                warnings.push(format!("No row of `{}` has the market and day of a record.", file.name));
            }
        }
        if let Some(warning) = self.clustering.warning() {
            warnings.push(warning.into());
        }
        warnings
    }
}

impl Evaluation<'_> {
    /// The results of one table. The first is that of the model itself.
    pub fn results_for(&self, horizon: Horizon, subset: Subset) -> impl Iterator<Item = &MethodResult> {
        self.results.iter().filter(move |result| result.horizon == horizon && result.subset == subset)
    }
}
