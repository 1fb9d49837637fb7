//! The Social World Model (arXiv 2606.11482): it predicts how a market's price, which stands for a public belief,
//! moves after news.
//!
//! ```text
//! prices and news ─import→ records ─attribute→ records with scores ─train→ model ─→ forecast, what-if, evaluate
//! ```
//!
//! Start with `record`, which is the data, and `input`, which is the part of a record that a forecaster may see.
//! `attribute` is the paper's posterior attributor. `model` holds its prior attributor and its world model, `train`
//! fits them, and `forecast` applies them.
//!
//! - To add a price format, extend `import/prices`.
//! - To add a baseline that uses prices alone, extend `PriceBaselines::predict` in `baselines`.
//! - To add a metric, extend `ForecastMetrics` in `metrics`, and give it a column in `report/beliefs`.

mod attribute;
mod baselines;
mod context;
pub mod evaluate;
mod forecast;
pub mod import;
mod input;
mod metrics;
mod model;
mod prompts;
pub mod record;
#[cfg(test)]
mod tests;
pub mod time;
pub mod train;
mod what_if;

pub use self::attribute::{MoveThreshold, attribute};
pub use self::baselines::ExternalForecasts;
pub use self::context::JobContext;
pub use self::forecast::{Forecast, ForecastSettings, WeightedArticle, forecast};
pub use self::input::{Horizon, notes};
pub use self::metrics::MetricEstimate;
pub use self::model::Model;
pub use self::model::backbone::Backbone;
pub use self::model::card::{BackboneId, ModelCard, Periods, Tune};
pub use self::what_if::{MarketState, Rollout, what_if};
