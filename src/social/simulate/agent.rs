//! One person's chat with the simulator. It only ever grows by appending, so each call computes just what is new.
//! An agent is told the premise and the events that it witnesses, and only the target's has a secret.

use minijinja::context;
use minijinja::value::Serde;

use crate::error::Result;
use crate::llm::{Message, Prompt, Role};
use crate::scenario::{Person, Premise, Scene, Secret};
use crate::social::episode::{EventKind, Line};
use crate::social::prompts::render_text;

pub struct Agent<'a> {
    pub person: &'a Person,
    pub secret: Option<&'a Secret>,
    messages: Vec<Message>,
    /// What the person has witnessed since their last reply.
    news: Vec<String>,
}

impl<'a> Agent<'a> {
    pub fn new(premise: &Premise, person: &'a Person, secret: Option<&'a Secret>) -> Result<Self> {
        let variables = context! {
            cast => Serde(premise.cast().collect::<Vec<_>>()),
            history => premise.history.as_deref(),
            name => &person.name,
            wants => secret.map_or(&person.wants, |secret| &secret.wants).as_deref(),
            background => secret.map(|secret| secret.background.as_str()),
        };
        let messages = vec![Message { role: Role::System, content: render_text("agent", variables)?.trim().into() }];
        Ok(Self { person, secret, messages, news: Vec::new() })
    }

    /// Begins a scene. If there is a `draw`, it picks another matter that comes up there.
    pub fn enter(&mut self, scene: &Scene, draw: Option<u8>) -> Result<()> {
        let variables = context! { setting => &scene.setting, stakes => scene.stakes.as_deref(), draw };
        self.news.push(render_text("scene", variables)?);
        Ok(())
    }

    pub fn hear(&mut self, line: &Line) {
        self.news.push(EventKind::Turn(line.clone()).to_string());
    }

    /// Asks in private for ideas for the scene that has just begun. `draw` picks their kind.
    pub fn plan_prompt(&self, draw: u8) -> Result<Prompt> {
        let request = render_text("plan", context! { news => Serde(&self.news), draw })?;
        Ok(self.prompt(&request, String::new()))
    }

    /// Asks for the person's next line, whose start is given.
    pub fn turn_prompt(&self, cue: Option<&str>) -> Result<Prompt> {
        let request = render_text("turn", context! { news => Serde(&self.news), cue })?;
        Ok(self.prompt(&request, format!("{} (", self.person.name)))
    }

    /// Appends a prompt's request, and the reply that was kept.
    pub fn record(&mut self, prompt: Prompt, reply: String) {
        self.messages = prompt.messages;
        self.messages.push(Message { role: Role::Assistant, content: reply });
        self.news.clear();
    }

    fn prompt(&self, request: &str, reply_start: String) -> Prompt {
        let mut messages = self.messages.clone();
        messages.push(Message { role: Role::User, content: request.trim().into() });
        Prompt { messages, reply_start }
    }
}
