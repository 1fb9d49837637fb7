//! What the belief commands find, for people to read: in a terminal, and as a page in the report's style.

mod page;
mod terminal;

pub use self::page::page;
pub use self::terminal::{evaluation, forecast, path, training};
use super::words::counted;
use crate::beliefs::Horizon;
use crate::beliefs::evaluate::{Evaluation, Row, Subset};

/// Whether the usable model beats "no change", and the sentence that says so.
fn verdict(evaluation: &Evaluation, horizon: Horizon) -> (bool, String) {
    let (name, ours) = (horizon.name(), evaluation.rows(horizon, Subset::All).next().map(|row| row.metrics.mase));
    let Some((mase, ci)) = ours.and_then(|mase| Some((mase.estimate?, mase.ci))) else {
        return (false, format!("No price moved, so the {name} cannot be set against “no change”."));
    };
    let finding = match ci {
        _ if mase == 1.0 => "is “no change”: it moves on none of these records",
        Some([_, high]) if high < 1.0 => "beats “no change”",
        Some([low, _]) if low > 1.0 => "loses to “no change”",
        Some(_) => "cannot be told from “no change”",
        None => "has too few days for an interval",
    };
    let interval = ci.filter(|_| mase != 1.0).map(|[low, high]| format!(", 95% interval {low:.3} to {high:.3}"));
    let sentence = format!("The {name} {finding} (MASE {mase:.3}{}).", interval.unwrap_or_default());
    (ci.is_some_and(|[_, high]| high < 1.0), sentence)
}

fn scope(Evaluation { records, from, to, clusters, .. }: &Evaluation) -> String {
    let over = match clusters.block_days {
        Some(days) => format!("{} of {}", counted(clusters.count, "block"), counted(days as usize, "day")),
        None => counted(clusters.count, "event"),
    };
    format!("{} from {from} to {to}, with 95% intervals over {over}.", counted(*records, "record"))
}

fn heading(horizon: Horizon, subset: Subset) -> &'static str {
    match (horizon, subset) {
        (Horizon::Nowcast, Subset::All) => "Nowcast (news up to the predicted price), all records",
        (Horizon::Forecast, Subset::All) => "Forecast (news up to the last known price), all records",
        (Horizon::Nowcast, Subset::Attributed) => "Nowcast, attributed records: chosen with hindsight",
        (Horizon::Forecast, Subset::Attributed) => "Forecast, attributed records: chosen with hindsight",
    }
}

fn method(row: &Row) -> String {
    format!("{}{}", row.method, if row.usable { "" } else { " (not usable)" })
}
