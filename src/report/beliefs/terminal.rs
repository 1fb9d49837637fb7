//! Training, forecasts, what-ifs and evaluations as text.

use super::{heading, method, scope, verdict};
use crate::beliefs::evaluate::{Evaluation, Subset};
use crate::beliefs::time::date_of;
use crate::beliefs::{Forecast, Horizon, MetricEstimate, ModelCard, Rollout};
use crate::report::terminal::text::{paragraph, percent, percent_within, printable, table};
use crate::report::words::counted;

const HEADLINE_WIDTH: usize = 70;

pub fn training(card: &ModelCard) -> String {
    let periods = ["training", "validation", "calibration"].into_iter().zip(card.periods).map(|(name, own)| {
        [name.into(), date_of(own.from), date_of(own.to), own.records.to_string(), own.attributed.to_string()]
    });
    let mut lines = vec![table(["days", "from", "to", "records", "attributed"], periods), String::new()];
    lines.push(format!(
        "It trained for {}, and keeps the weights that did best in validation.",
        counted(card.epochs.len(), "epoch")
    ));
    lines.extend(Horizon::ALL.map(|horizon| match (horizon.name(), card.fit(horizon).shrinkage) {
        (name, own) if own.factor == 0.0 => {
            format!("No {name} move paid in validation, so every {name} is “no change”.")
        }
        (name, own) => format!(
            "A {name} move under {:.4} is dropped, and a larger one is multiplied by {:.2}, up to {:.3}.",
            own.threshold, own.factor, own.ceiling
        ),
    }));
    lines.join("\n")
}

pub fn forecast(own: &Forecast) -> String {
    let Forecast { last, p, change, unshrunk, interval: [low, high], .. } = own;
    let articles = own.articles.iter().map(|article| {
        let published = crate::files::text_of(&article.published_at).unwrap_or_default();
        [percent(Some(article.weight)), format!("{:+.3}", article.change), published, shortened(&article.title)]
    });
    let no_news = [percent(Some(own.no_news_weight)), "0".into(), String::new(), "no news".into()];
    format!(
        "{}\n{} for {}: {last:.3} → {p:.3} ({change:+.3}; {unshrunk:+.3} before shrinkage), {} interval {low:.3} to {high:.3}\n{}\n",
        printable(&format!("{}: {}", own.market_id, own.question)),
        own.horizon.name(),
        date_of(own.t),
        percent(Some(own.level)),
        table(["weight", "move", "published", "article"], articles.chain([no_news])),
    )
}

pub fn path(path: &Rollout) -> String {
    let days = path.days.iter().map(|day| {
        let event = day.event.as_deref().map(shortened).unwrap_or_default();
        [day.day.to_string(), format!("{:.3}", day.p), format!("{:+.3}", day.change), percent(day.weight), event]
    });
    let now = ["0".into(), format!("{:.3}", path.last), String::new(), String::new(), String::new()];
    format!(
        "{}\n{}",
        printable(&path.question),
        table(["day", "price", "move", "weight", "event"], [now].into_iter().chain(days))
    )
}

pub fn evaluation(evaluation: &Evaluation) -> String {
    let mut parts = vec![Horizon::ALL.map(|horizon| verdict(evaluation, horizon).1).join("\n"), scope(evaluation)];
    for subset in [Subset::All, Subset::Attributed] {
        for horizon in Horizon::ALL.into_iter().filter(|horizon| evaluation.rows(*horizon, subset).next().is_some()) {
            let rows = evaluation.rows(horizon, subset).map(|row| {
                let (own, missing) = (&row.metrics, format!(" ({} missing)", row.missing));
                let n = format!("{}{}", own.n, if row.missing > 0 { &missing } else { "" });
                let direction = percent_within(own.direction.estimate, own.direction.ci);
                [method(row), n, within(own.mae, 4), within(own.mase, 3), within(own.correlation, 2), direction]
            });
            let header = ["method", "n", "MAE", "MASE", "correlation", "direction"];
            parts.push(format!("{}\n{}", heading(horizon, subset), table(header, rows)));
        }
    }
    let coverage = evaluation.coverage.iter().map(|own| {
        let covered = percent_within(own.covered.estimate, own.covered.ci);
        [own.horizon.name().into(), percent(Some(own.level)), covered, format!("{:.3}", own.mean_width)]
    });
    parts.push(table(["intervals", "level", "covered", "mean width"], coverage));
    parts.extend(evaluation.warnings.iter().map(|warning| paragraph(&format!("warning: {warning}"), 0, 2)));
    parts.join("\n\n")
}

fn within(MetricEstimate { estimate, ci }: MetricEstimate, decimals: usize) -> String {
    let interval = ci.map(|[low, high]| format!(" [{low:.decimals$}, {high:.decimals$}]"));
    estimate.map_or("-".into(), |value| format!("{value:.decimals$}")) + &interval.unwrap_or_default()
}

fn shortened(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let end = text.char_indices().nth(HEADLINE_WIDTH).map(|(end, _)| end);
    end.map_or(text.clone(), |end| format!("{}…", &text[..end]))
}
