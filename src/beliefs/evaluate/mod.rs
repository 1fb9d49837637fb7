//! Sets a model's moves against the realised ones, and against what it has to beat.

mod clusters;

use serde::Serialize;

use self::clusters::{Clustering, Clusters};
use super::baselines::{ExternalForecasts, prompted};
use super::context::JobContext;
use super::forecast::{Forecast, ForecastSettings, forecast_with_readings};
use super::input::{ForecastInput, Horizon};
use super::metrics::{ForecastMetrics, MetricEstimate, Outcome};
use super::model::Model;
use super::model::card::ModelCard;
use super::model::conformal::covers;
use super::model::loss::posterior;
use super::record::Record;
use super::time::date_of;
use crate::error::{Error, Result};
use crate::llm::Llm;
use crate::stats;

/// The methods of the model itself: shrunk, as in the paper, and with the posterior's weights.
pub const OURS: [&str; 3] = ["swm", "swm-unshrunk", "swm-oracle"];

#[derive(Serialize)]
pub struct Evaluation<'a> {
    pub records: usize,
    /// Those with no target, or with one before the period.
    pub skipped: usize,
    pub from: String,
    pub to: String,
    pub clusters: Clusters,
    pub warnings: Vec<String>,
    pub results: Vec<Row>,
    pub coverage: Vec<Coverage>,
    /// Each record with its nowcast.
    #[serde(skip)]
    pub nowcasts: Vec<(&'a Record, Forecast)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subset {
    All,
    Attributed,
}

#[derive(Serialize)]
pub struct Row {
    pub horizon: Horizon,
    pub subset: Subset,
    pub method: String,
    /// False for the oracle, whose weights have seen the answer.
    pub usable: bool,
    /// The records were chosen by their answers.
    pub hindsight: bool,
    /// Records for which it gave no price. They count neither for it nor against it.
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
    /// By default, just after the last target that the model learned from.
    pub from: Option<f64>,
    pub level: f64,
    /// It is first called when the model has gone, and left its memory.
    pub prompted: Option<&'a dyn Llm>,
    pub given: &'a [ExternalForecasts],
}

/// One's name, and its move for each record.
type Method = (String, Vec<Option<f64>>);

pub fn evaluate<'a>(
    mut model: Model,
    card: &ModelCard,
    all: &'a [Record],
    settings: &Settings,
    context: &JobContext,
) -> Result<Evaluation<'a>> {
    let records = tested(all, card, settings.from)?;
    let clustering = Clustering::of(&records);
    let realised: Vec<_> = records.iter().filter_map(|record| record.change()).collect();
    let any_attributed = records.iter().any(|record| record.is_attributed());
    let readings = Horizon::ALL.map(|horizon| {
        let settings = ForecastSettings { horizon, level: settings.level, known: all };
        forecast_with_readings(&mut model, card, &records, settings, context)
    });
    drop(model);

    let (mut results, mut coverage, mut nowcasts) = (Vec::new(), Vec::new(), Vec::new());
    for (horizon, read) in Horizon::ALL.into_iter().zip(readings) {
        let (forecasts, read) = read?;
        let pairs = || records.iter().zip(&read);
        let mut methods: Vec<Method> = vec![
            (OURS[0].into(), forecasts.iter().map(|own| Some(own.change)).collect()),
            (OURS[1].into(), forecasts.iter().map(|own| Some(own.unshrunk)).collect()),
        ];
        let inputs: Vec<_> = read.iter().map(|(input, _)| input).collect();
        methods.extend(baselines(&records, &inputs, card, settings, context)?);
        let oracle = pairs().map(|(record, (input, reading))| Some(reading.mixed(&posterior(record, input))));
        methods.extend(any_attributed.then(|| (OURS[2].into(), oracle.collect())));

        for subset in [Subset::All, Subset::Attributed].into_iter().take(1 + usize::from(any_attributed)) {
            let chosen: Vec<_> =
                (0..records.len()).filter(|at| subset == Subset::All || records[*at].is_attributed()).collect();
            results.extend(methods.iter().map(|(method, moves)| {
                let metrics = clustering.widest(ForecastMetrics::widened, |cluster_of| {
                    let outcome = |at: &usize| {
                        Some(Outcome { cluster: cluster_of[*at], predicted: moves[*at]?, realised: realised[*at] })
                    };
                    ForecastMetrics::of(&chosen.iter().filter_map(outcome).collect::<Vec<_>>())
                });
                let (usable, hindsight) = (method != OURS[2], subset == Subset::Attributed);
                Row {
                    horizon,
                    subset,
                    method: method.clone(),
                    usable,
                    hindsight,
                    missing: chosen.len() - metrics.n,
                    metrics,
                }
            }));
        }
        coverage.push(Coverage::of(&forecasts, &realised, &clustering));
        if horizon == Horizon::Nowcast {
            nowcasts = records.iter().copied().zip(forecasts).collect();
        }
    }
    let [from, to] = [records[0], records[records.len() - 1]].map(|record| date_of(record.target_time()));
    let mut warnings = warnings(&records, card, settings.given);
    warnings.extend(clustering.warning());
    let skipped = all.len() - records.len();
    let clusters = clustering.summary();
    Ok(Evaluation { records: records.len(), skipped, from, to, clusters, warnings, results, coverage, nowcasts })
}

/// In order of time, and not none.
fn tested<'a>(all: &'a [Record], card: &ModelCard, from: Option<f64>) -> Result<Vec<&'a Record>> {
    let is_late = |time: f64| from.map_or(time > card.trained_until(), |from| time >= from);
    let mut records: Vec<_> =
        all.iter().filter(|record| record.target.is_some_and(|target| is_late(target.t))).collect();
    records.sort_by(|a, b| a.target_time().total_cmp(&b.target_time()).then(a.market_id.cmp(&b.market_id)));
    if records.is_empty() {
        let after = || format!("after {}, the last day that the model learned from", date_of(card.trained_until()));
        return Err(Error::input(format!(
            "no record has a target {}",
            from.map_or_else(after, |_| "since --from".into())
        ))
        .help("give later records, or keep days back with `hearsay beliefs train --until`"));
    }
    Ok(records)
}

fn baselines(
    records: &[&Record],
    inputs: &[&ForecastInput],
    card: &ModelCard,
    settings: &Settings,
    context: &JobContext,
) -> Result<Vec<Method>> {
    let rules: Vec<_> = inputs.iter().map(|input| card.rules.predict(input)).collect();
    let rule =
        |(at, (name, _)): (usize, &(&str, f64))| (name.to_string(), rules.iter().map(|own| Some(own[at].1)).collect());
    let mut methods: Vec<Method> = rules[0].iter().enumerate().map(rule).collect();
    if let Some(llm) = settings.prompted {
        let replies = context.all("asking for prices", inputs.iter().map(|input| prompted(llm, input)))?;
        methods.push(("prompted".into(), replies.into_iter().map(|reply| reply.ok().flatten()).collect()));
    }
    // The prefix keeps a file from taking another method's name.
    let given = |own: &ExternalForecasts| {
        (format!("file:{}", own.name), records.iter().map(|record| own.predict(record)).collect())
    };
    methods.extend(settings.given.iter().map(given));
    Ok(methods)
}

impl Coverage {
    /// `forecasts` are not none.
    fn of(forecasts: &[Forecast], realised: &[f64], clustering: &Clustering) -> Self {
        let holds =
            |(forecast, change): (&Forecast, &f64)| f64::from(covers(forecast.interval, forecast.last + change));
        Self {
            horizon: forecasts[0].horizon,
            level: forecasts[0].level,
            covered: clustering.widest(MetricEstimate::widened, |cluster_of| {
                stats::clustered(cluster_of.iter().zip(forecasts.iter().zip(realised).map(holds)), 0.0..=1.0).into()
            }),
            mean_width: stats::mean(forecasts.iter().map(|own| own.interval[1] - own.interval[0])).unwrap_or(0.0),
        }
    }
}

fn warnings(records: &[&Record], card: &ModelCard, given: &[ExternalForecasts]) -> Vec<String> {
    let mut warnings = vec![format!(
        "`{}` may have read about this period, and about how these markets ended. Only days after its training \
         data ends are a clean test.",
        card.backbone.name
    )];
    let learned = records.iter().filter(|record| record.target_time() <= card.trained_until()).count();
    if learned > 0 {
        warnings
            .push(format!("{learned} of these records are from days that the model learned from, which flatters it."));
    }
    if !records.iter().any(|record| record.is_attributed()) {
        warnings
            .push("None of these records has attributed news, so there is no oracle and no attributed subset.".into());
    }
    let unmatched = given.iter().filter(|own| records.iter().all(|record| own.predict(record).is_none()));
    warnings.extend(unmatched.map(|own| format!("No row of `{}` has the market and day of a record.", own.name)));
    warnings
}

impl Evaluation<'_> {
    pub fn rows(&self, horizon: Horizon, subset: Subset) -> impl Iterator<Item = &Row> {
        self.results.iter().filter(move |row| row.horizon == horizon && row.subset == subset)
    }
}
