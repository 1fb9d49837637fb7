//! Fills in the prompt templates of the belief method. A [`Sight`] is all that can reach one.

use std::sync::LazyLock;

use minijinja::context;

use super::input::ForecastInput;
use crate::error::Result;
use crate::llm::Prompt;
use crate::llm::templates::Templates;

/// The answers to [`effect`]: for the outcome, against it, and neither.
pub const EFFECTS: [&str; 3] = ["Good", "Bad", "Neutral"];

static ALL: LazyLock<Templates> = LazyLock::new(|| {
    Templates::new(&[
        ("examples", include_str!("examples.jinja")),
        ("effect", include_str!("effect.jinja")),
        ("state", include_str!("state.jinja")),
        ("next_price", include_str!("next_price.jinja")),
    ])
});

pub fn effect(input: &ForecastInput, article: &str) -> Result<Prompt> {
    let (question, description) = (input.question.as_str(), input.description.as_deref());
    ALL.prompt("effect", context! { question, description, article, effects => EFFECTS.to_vec() })
}

/// Its last token's state is what the heads read. With no article it stands for "no news". Worked examples
/// show a frozen backbone the task; a tuned one learns it, and would pay for them in every pass.
pub fn state(input: &ForecastInput, article: Option<&str>, is_frozen: bool) -> Result<Prompt> {
    let (question, description) = (input.question.as_str(), input.description.as_deref());
    ALL.prompt("state", context! { question, description, article, is_frozen })
}

pub fn next_price(input: &ForecastInput) -> Result<Prompt> {
    let prices: Vec<_> = input.history.iter().map(|point| format!("{:.3}", rounded(point.p))).collect();
    let texts = |is_old: bool| -> Vec<_> {
        input.news.iter().filter(|seen| seen.age.is_some() == is_old).map(|seen| seen.text.clone()).collect()
    };
    let (question, description) = (input.question.as_str(), input.description.as_deref());
    ALL.prompt("next_price", context! { question, description, prices, earlier => texts(true), later => texts(false) })
}

/// As a prompt shows a price.
pub fn rounded(price: f64) -> f64 {
    (price * 1e3).round() / 1e3
}
