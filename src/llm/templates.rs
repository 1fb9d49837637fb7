//! Renders prompts from Jinja templates. In a template, each `{% filter system %}`, `{% filter user %}` or
//! `{% filter assistant %}` block is one message. A final `assistant` message prefills the start of the reply.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde_json::json;

use super::{Message, Prompt, Role};
use crate::error::{Error, Result};

/// A set of templates that may include each other. If one fails to compile, every render returns that error.
pub struct Templates(Result<Environment<'static>>);

impl Templates {
    /// Compiles templates from pairs of a name and a source text.
    pub fn new(sources: &[(&'static str, &'static str)]) -> Self {
        let environment = || -> Result<_, minijinja::Error> {
            let mut environment = Environment::new();
            environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
            environment.set_undefined_behavior(UndefinedBehavior::Strict);
            for role in ["system", "user", "assistant"] {
                // Each message is rendered as JSON, so text inside a message cannot inject another message.
                environment
                    .add_filter(role, move |text: &str| json!({"role": role, "content": text.trim()}).to_string());
            }
            for (name, source) in sources {
                environment.add_template(name, source)?;
            }
            Ok(environment)
        };
        Self(environment().map_err(Error::failure))
    }

    /// Renders a template that has no message blocks.
    pub fn text(&self, template: &str, variables: Value) -> Result<String> {
        let environment = self.0.as_ref().map_err(Error::clone)?;
        environment.get_template(template).and_then(|template| template.render(variables)).map_err(Error::failure)
    }

    /// Renders a template that consists of message blocks.
    pub fn prompt(&self, template: &str, variables: Value) -> Result<Prompt> {
        let rendered = self.text(template, variables)?;
        let messages = serde_json::Deserializer::from_str(&rendered).into_iter().collect::<Result<Vec<Message>, _>>();
        let mut messages = messages.map_err(Error::failure)?;
        let reply_start = messages.pop_if(|last| last.role == Role::Assistant).map(|last| last.content);
        Ok(Prompt { messages, reply_start: reply_start.unwrap_or_default() })
    }
}
