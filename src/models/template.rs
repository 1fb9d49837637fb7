//! A chat template, rendered as Python transformers renders it.

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, context};

use super::chat::Thinking;
use crate::error::{Error, Result};
use crate::llm::{Message, Role};

/// Template instructions per prompt: far above any real template, and an end to one that loops.
const FUEL: u64 = 10_000_000;
const NAME: &str = "chat template";

/// Templates that write today's date get this one. The real one would change every prompt overnight.
const TODAY: chrono::NaiveDate = chrono::NaiveDate::from_ymd_opt(2025, 1, 1).unwrap();

pub struct Template {
    environment: Environment<'static>,
    /// Otherwise the template refuses a system message, or drops it.
    takes_system: bool,
    pub can_think: bool,
    /// The reply opens inside a thinking block even when thinking is switched off.
    pub always_thinks: bool,
}

impl Template {
    /// `tokens` are the special tokens that a template may name.
    pub fn new<'a>(
        source: &str,
        tokens: impl Iterator<Item = (&'static str, &'a str)>,
    ) -> Result<Self, minijinja::Error> {
        let mut environment = Environment::new();
        environment
            .set_syntax(minijinja::syntax::SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        let refuse = |message: String| minijinja::Error::new(ErrorKind::InvalidOperation, message);
        environment.add_function("raise_exception", move |message: String| Err::<String, _>(refuse(message)));
        environment.add_function("strftime_now", move |format: &str| {
            let mut text = String::new();
            let written = TODAY.and_time(chrono::NaiveTime::MIN).format(format).write_to(&mut text);
            written.map(|()| text).map_err(|_| refuse(format!("`{format}` is not a date format")))
        });
        tokens.for_each(|(name, text)| environment.add_global(name, text.to_owned()));
        environment.add_template_owned(NAME, without_generation_tags(source))?;

        let mut this = Self { environment, takes_system: true, can_think: false, always_thinks: false };
        let probe = [(Role::System, "System text"), (Role::User, "User text")]
            .map(|(role, text)| Message { role, content: text.into() });
        this.takes_system = this.render(probe.to_vec(), false).is_ok_and(|text| text.contains("System text"));
        this.always_thinks = this.render(probe[1..].to_vec(), false).is_ok_and(|text| opens_thinking(&text));
        this.can_think = this.always_thinks || source.contains("enable_thinking");
        Ok(this)
    }

    /// With `thinking`, the text ends inside a thinking block.
    pub fn render(&self, mut messages: Vec<Message>, thinking: bool) -> Result<String> {
        if let [system, user, ..] = &mut messages[..]
            && !self.takes_system
            && (system.role, user.role) == (Role::System, Role::User)
        {
            user.content = format!("{}\n\n{}", system.content, user.content);
            messages.remove(0);
        }
        let variables = context! {
            messages => Serde(&messages), add_generation_prompt => true, enable_thinking => thinking,
            tools => (), documents => (),
        };
        let rendered = self.environment.get_template(NAME).and_then(|template| template.render(variables));
        let text = rendered.map_err(|e| Error::call(format!("the chat template refuses these messages: {e}")))?;
        Ok(if thinking && !opens_thinking(&text) { format!("{text}{}\n", Thinking::START) } else { text })
    }
}

fn opens_thinking(text: &str) -> bool {
    text.trim_end().ends_with(Thinking::START)
}

/// `{% generation %}` marks the assistant's words for training, and renders what it holds.
fn without_generation_tags(source: &str) -> String {
    let plain = |piece: &str| match piece.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+', ' '])) {
        Some("generation") => piece.replacen("generation", "if true", 1),
        Some("endgeneration") => piece.replacen("endgeneration", "endif", 1),
        _ => piece.into(),
    };
    source.split("{%").map(plain).collect::<Vec<_>>().join("{%")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(source: &str) -> Template {
        Template::new(source, std::iter::empty()).unwrap()
    }

    fn render(source: &str, thinking: bool) -> String {
        let messages =
            [(Role::System, "S"), (Role::User, "U")].map(|(role, text)| Message { role, content: text.into() });
        template(source).render(messages.into(), thinking).unwrap()
    }

    #[test]
    fn system_text_joins_the_first_message_where_the_template_would_refuse_or_drop_it() {
        let each = |body| format!("{{% for m in messages %}}{body}{{% endfor %}}");
        let refusing = "{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}[{{ m.content }}]";
        assert_eq!(render(&each("[{{ m.content }}]"), false), "[S][U]");
        assert_eq!(render(&each(refusing), false), "[S\n\nU]");
        assert_eq!(render(&each("{% if m.role == 'user' %}[{{ m.content }}]{% endif %}"), false), "[S\n\nU]");
    }

    #[test]
    fn the_date_is_pinned_and_generation_tags_render_their_content() {
        let source = "{{ strftime_now('%d %B %Y') }} {%- generation -%} : {% endgeneration %}{{ messages[::-1][0].content[-1] }}";
        assert_eq!(render(source, false), "01 January 2025: U");
    }

    #[test]
    fn thinking_is_off_unless_asked_for_or_forced_by_the_template() {
        let optional = "A:{% if not enable_thinking %}<think></think>{% endif %}";
        assert_eq!([render(optional, false), render(optional, true)], ["A:<think></think>", "A:<think>\n"]);
        assert_eq!(render("A:<think>", true), "A:<think>");
        let abilities = |source| (template(source).can_think, template(source).always_thinks);
        assert_eq!(["A:", optional, "A:<think>"].map(abilities), [(false, false), (true, false), (true, true)]);
    }
}
