//! Prompts from template files. In a template, `{% filter user %}` and its like mark out the messages, and a
//! closing `assistant` message is the start of the reply.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde_json::json;

use super::{Message, Prompt, Role};
use crate::error::{Error, Result};

pub struct Templates(Result<Environment<'static>>);

impl Templates {
    /// Each is a name and a source.
    pub fn new(sources: &[(&'static str, &'static str)]) -> Self {
        let environment = || -> Result<_, minijinja::Error> {
            let mut environment = Environment::new();
            environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
            environment.set_undefined_behavior(UndefinedBehavior::Strict);
            for role in ["system", "user", "assistant"] {
                // Messages leave the template as JSON, so no text inside one can begin another.
                environment
                    .add_filter(role, move |text: &str| json!({"role": role, "content": text.trim()}).to_string());
            }
            sources.iter().try_for_each(|(name, source)| environment.add_template(name, source))?;
            Ok(environment)
        };
        Self(environment().map_err(Error::failure))
    }

    pub fn text(&self, template: &str, variables: Value) -> Result<String> {
        let environment = self.0.as_ref().map_err(Error::clone)?;
        environment.get_template(template).and_then(|template| template.render(variables)).map_err(Error::failure)
    }

    pub fn prompt(&self, template: &str, variables: Value) -> Result<Prompt> {
        let rendered = self.text(template, variables)?;
        let messages = serde_json::Deserializer::from_str(&rendered).into_iter().collect::<Result<Vec<Message>, _>>();
        let mut messages = messages.map_err(Error::failure)?;
        let reply_start = messages.pop_if(|last| last.role == Role::Assistant).map(|last| last.content);
        Ok(Prompt { messages, reply_start: reply_start.unwrap_or_default() })
    }
}
