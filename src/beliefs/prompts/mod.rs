//! Fills in the prompt templates of the belief model. They take a [`ForecastInput`] and never a record, so that no
//! prompt can hold the answer.

use std::sync::LazyLock;

use minijinja::context;

use super::input::ForecastInput;
use crate::error::Result;
use crate::llm::Prompt;
use crate::llm::templates::Templates;

/// The possible answers to the [`effect`] prompt.
pub const EFFECTS: [&str; 3] = ["Good", "Bad", "Neutral"];
/// The index in [`EFFECTS`] of the answer that makes a yes more likely.
pub const GOOD: usize = 0;
/// The index in [`EFFECTS`] of the answer that makes a yes less likely.
pub const BAD: usize = 1;

static TEMPLATES: LazyLock<Templates> = LazyLock::new(|| {
    Templates::new(&[
        ("examples", include_str!("examples.jinja")),
        ("effect", include_str!("effect.jinja")),
        ("state", include_str!("state.jinja")),
        ("next_price", include_str!("next_price.jinja")),
    ])
});

/// The posterior attributor's prompt, which asks whether an article is good or bad for a yes.
pub fn effect(input: &ForecastInput, article: &str) -> Result<Prompt> {
    let question = input.question.as_str();
    let description = input.description.as_deref();
    TEMPLATES.prompt("effect", context! { question, description, article, effects => EFFECTS.to_vec() })
}

/// The prompt whose last hidden state the heads read. With no article it stands for "no news". Few-shot examples
/// show a frozen backbone the task. A tuned backbone learns the task, and would pay for the examples in every pass.
pub fn state(input: &ForecastInput, article: Option<&str>, is_frozen: bool) -> Result<Prompt> {
    let question = input.question.as_str();
    let description = input.description.as_deref();
    TEMPLATES.prompt("state", context! { question, description, article, is_frozen })
}

/// The prompted baseline's prompt, which asks for the next price outright.
pub fn next_price(input: &ForecastInput) -> Result<Prompt> {
    let question = input.question.as_str();
    let description = input.description.as_deref();
    let prices: Vec<_> = input.history.iter().map(|point| format!("{:.3}", round_price(point.p))).collect();
    let texts = |is_old: bool| -> Vec<_> {
        let articles = input.news.iter().filter(|article| article.age.is_some() == is_old);
        articles.map(|article| article.text.clone()).collect()
    };
    let earlier = texts(true);
    let later = texts(false);
    TEMPLATES.prompt("next_price", context! { question, description, prices, earlier, later })
}

/// Rounds a price to the three decimals that a prompt shows.
pub fn round_price(price: f64) -> f64 {
    (price * 1e3).round() / 1e3
}
