//! Fills in the prompt templates of the belief method. A [`Sight`] is all that can reach one.

use std::sync::LazyLock;

use minijinja::context;

use super::sight::Sight;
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

pub fn effect(sight: &Sight, article: &str) -> Result<Prompt> {
    let (question, description) = (sight.question.as_str(), sight.description.as_deref());
    ALL.prompt("effect", context! { question, description, article, effects => EFFECTS.to_vec() })
}

/// Its last token's state is what the heads read. With no article it stands for "no news". Worked examples
/// show a frozen backbone the task; a tuned one learns it, and would pay for them in every pass.
pub fn state(sight: &Sight, article: Option<&str>, is_frozen: bool) -> Result<Prompt> {
    let (question, description) = (sight.question.as_str(), sight.description.as_deref());
    ALL.prompt("state", context! { question, description, article, is_frozen })
}

pub fn next_price(sight: &Sight) -> Result<Prompt> {
    let prices: Vec<_> = sight.history.iter().map(|point| format!("{:.3}", rounded(point.p))).collect();
    let texts = |is_old: bool| -> Vec<_> {
        sight.news.iter().filter(|seen| seen.age.is_some() == is_old).map(|seen| seen.text.clone()).collect()
    };
    let (question, description) = (sight.question.as_str(), sight.description.as_deref());
    ALL.prompt("next_price", context! { question, description, prices, earlier => texts(true), later => texts(false) })
}

/// As a prompt shows a price.
pub fn rounded(price: f64) -> f64 {
    (price * 1e3).round() / 1e3
}
