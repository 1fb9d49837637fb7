//! The text that the belief commands print. There is one function each for `train`, `forecast`, `what-if` and
//! `eval`.

use super::{compare_with_no_change, describe_test_set, method_label, table_heading};
use crate::beliefs::evaluate::{Evaluation, MethodResult, Subset};
use crate::beliefs::time::date_of;
use crate::beliefs::{Forecast, Horizon, MetricEstimate, ModelCard, Periods, Rollout};
use crate::report::terminal::text::{paragraph, percent, percent_with_interval, printable, table};
use crate::report::words::counted;

const MAX_HEADLINE_CHARS: usize = 70;

pub fn training(card: &ModelCard) -> String {
    let Periods { training, validation, calibration } = card.periods;
    let periods = [("training", training), ("validation", validation), ("calibration", calibration)];
    let rows = periods.into_iter().map(|(name, period)| {
        [
            name.into(),
            date_of(period.from),
            date_of(period.to),
            period.records.to_string(),
            period.attributed.to_string(),
        ]
    });
    let mut lines = vec![table(["split", "from", "to", "records", "attributed"], rows), String::new()];
    lines.push(format!(
        "Training ran for {}. The model keeps the weights with the lowest validation loss.",
        counted(card.epochs.len(), "epoch")
    ));
    for horizon in Horizon::ALL {
        let name = horizon.name();
        let shrinkage = card.calibration(horizon).shrinkage;
        lines.push(if shrinkage.predicts_no_change() {
            format!("The {name}s did not beat “no change” in validation, so every {name} will be “no change”.")
        } else {
            format!(
                "A {name} move under {:.4} is set to 0. A larger one is multiplied by {:.2}, and capped at {:.3}.",
                shrinkage.threshold, shrinkage.factor, shrinkage.ceiling
            )
        });
    }
    lines.join("\n")
}

pub fn forecast(forecast: &Forecast) -> String {
    let Forecast { last, p, change, unshrunk, interval: [low, high], .. } = forecast;
    let articles = forecast.articles.iter().map(|article| {
        let published = crate::files::text_of(&article.published_at).unwrap_or_default();
        [percent(Some(article.weight)), format!("{:+.3}", article.change), published, shortened(&article.title)]
    });
    let no_news = [percent(Some(forecast.no_news_weight)), "0".into(), String::new(), "no news".into()];
    format!(
        "{}\n{} for {}: {last:.3} → {p:.3} ({change:+.3}; {unshrunk:+.3} before shrinkage), \
         {} interval {low:.3} to {high:.3}\n{}\n",
        printable(&format!("{}: {}", forecast.market_id, forecast.question)),
        forecast.horizon.name(),
        date_of(forecast.t),
        percent(Some(forecast.level)),
        table(["weight", "move", "published", "article"], articles.chain([no_news])),
    )
}

pub fn rollout(rollout: &Rollout) -> String {
    let days = rollout.days.iter().map(|day| {
        let event = day.event.as_deref().map(shortened).unwrap_or_default();
        [day.day.to_string(), format!("{:.3}", day.p), format!("{:+.3}", day.change), percent(day.weight), event]
    });
    let start = ["0".into(), format!("{:.3}", rollout.last), String::new(), String::new(), String::new()];
    format!(
        "{}\n{}",
        printable(&rollout.question),
        table(["day", "price", "move", "weight", "event"], [start].into_iter().chain(days))
    )
}

pub fn evaluation(evaluation: &Evaluation) -> String {
    let comparisons = Horizon::ALL.map(|horizon| compare_with_no_change(evaluation, horizon).sentence);
    let mut parts = vec![comparisons.join("\n"), describe_test_set(evaluation)];
    for subset in Subset::ALL {
        for horizon in Horizon::ALL {
            let rows: Vec<_> = evaluation.results_for(horizon, subset).map(metrics_row).collect();
            if !rows.is_empty() {
                let header = ["method", "n", "MAE", "MASE", "correlation", "direction"];
                parts.push(format!("{}\n{}", table_heading(horizon, subset), table(header, rows)));
            }
        }
    }
    let coverage = evaluation.coverage.iter().map(|coverage| {
        let covered = percent_with_interval(coverage.covered.estimate, coverage.covered.ci);
        [coverage.horizon.name().into(), percent(Some(coverage.level)), covered, format!("{:.3}", coverage.mean_width)]
    });
    parts.push(table(["intervals", "level", "covered", "mean width"], coverage));
    parts.extend(evaluation.warnings.iter().map(|warning| paragraph(&format!("warning: {warning}"), 0, 2)));
    parts.join("\n\n")
}

fn metrics_row(result: &MethodResult) -> [String; 6] {
    let MethodResult { metrics, missing, .. } = result;
    [
        method_label(result),
        if *missing > 0 { format!("{} ({missing} missing)", metrics.n) } else { metrics.n.to_string() },
        with_interval(metrics.mae, 4),
        with_interval(metrics.mase, 3),
        with_interval(metrics.correlation, 2),
        percent_with_interval(metrics.direction.estimate, metrics.direction.ci),
    ]
}

fn with_interval(MetricEstimate { estimate, ci }: MetricEstimate, decimals: usize) -> String {
    let interval = ci.map(|[low, high]| format!(" [{low:.decimals$}, {high:.decimals$}]"));
    estimate.map_or("-".into(), |value| format!("{value:.decimals$}")) + &interval.unwrap_or_default()
}

fn shortened(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match text.char_indices().nth(MAX_HEADLINE_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
