//! The Social World Model: how a market's price, which stands for a public belief, moves after news.
//!
//! prices and news ─import→ records ─attribute→ records ─train→ model ─forecast, what-if, evaluate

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
pub use self::model::card::{BackboneId, ModelCard, Tune};
pub use self::what_if::{MarketState, Rollout, what_if};
