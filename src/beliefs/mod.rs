//! The Social World Model: how a market's price, which stands for a public belief, moves after news.
//!
//! prices and news ─import→ records ─attribute→ records ─train→ model ─forecast, what-if, evaluate

mod attribute;
mod baselines;
pub mod evaluate;
mod forecast;
pub mod import;
mod metrics;
mod model;
mod prompts;
pub mod record;
mod sight;
#[cfg(test)]
mod tests;
pub mod time;
pub mod train;
mod watch;
mod what_if;

pub use self::attribute::{Threshold, attribute};
pub use self::baselines::Given;
pub use self::forecast::{Forecast, ForecastSettings, Weighed, forecast};
pub use self::metrics::Measure;
pub use self::model::Model;
pub use self::model::backbone::Backbone;
pub use self::model::card::{Card, Identity, Tune};
pub use self::sight::{Horizon, notes};
pub use self::watch::Watch;
pub use self::what_if::{Path, Situation, what_if};
