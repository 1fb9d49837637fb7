//! Presents the results of the belief commands: as text in `terminal`, and an evaluation as HTML in `page`. This file
//! has the sentences and headings that both use.

mod page;
mod terminal;

pub use self::page::page;
pub use self::terminal::{evaluation, forecast, rollout, training};
use super::words::counted;
use crate::beliefs::evaluate::{Evaluation, MethodResult, Subset};
use crate::beliefs::{Horizon, MetricEstimate};

/// How the model compares with predicting "no change", for one horizon.
struct Comparison {
    beats_no_change: bool,
    sentence: String,
}

fn compare_with_no_change(evaluation: &Evaluation, horizon: Horizon) -> Comparison {
    let name = horizon.name();
    let model_mase = evaluation.results_for(horizon, Subset::All).next().map(|result| result.metrics.mase);
    let Some(MetricEstimate { estimate: Some(mase), ci }) = model_mase else {
        let sentence = format!("No price moved, so the {name} cannot be compared with “no change”.");
        return Comparison { beats_no_change: false, sentence };
    };
    let never_moves = mase == 1.0;
    let finding = match ci {
        _ if never_moves => "predicts “no change” for every record",
        Some([_, high]) if high < 1.0 => "beats “no change”",
        Some([low, _]) if low > 1.0 => "is worse than “no change”",
        Some(_) => "does not differ significantly from “no change”",
        None => "has too few days for a confidence interval",
    };
    let interval = match ci {
        Some([low, high]) if !never_moves => format!(", 95% interval {low:.3} to {high:.3}"),
        _ => String::new(),
    };
    Comparison {
        beats_no_change: ci.is_some_and(|[_, high]| high < 1.0),
        sentence: format!("The {name} {finding} (MASE {mase:.3}{interval})."),
    }
}

fn describe_test_set(Evaluation { records, from, to, clusters, .. }: &Evaluation) -> String {
    let clusters = match clusters.block_days {
        Some(days) => format!("{} of {}", counted(clusters.count, "block"), counted(days as usize, "day")),
        None => counted(clusters.count, "event"),
    };
    format!(
        "Tested on {} from {from} to {to}. The 95% confidence intervals are clustered into {clusters}.",
        counted(*records, "record")
    )
}

fn table_heading(horizon: Horizon, subset: Subset) -> &'static str {
    match (horizon, subset) {
        (Horizon::Nowcast, Subset::All) => "Nowcast (news up to the predicted price), all records",
        (Horizon::Forecast, Subset::All) => "Forecast (news up to the last known price), all records",
        (Horizon::Nowcast, Subset::Attributed) => "Nowcast, attributed records only (selected with hindsight)",
        (Horizon::Forecast, Subset::Attributed) => "Forecast, attributed records only (selected with hindsight)",
    }
}

fn method_label(result: &MethodResult) -> String {
    format!("{}{}", result.method, if result.usable { "" } else { " (uses hindsight)" })
}
