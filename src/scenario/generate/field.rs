//! A field is one text of a scenario that a model is asked to write. This file builds its prompt, parses the reply
//! and stores the text. The same field of finished scenarios provides the few-shot examples.

use std::sync::LazyLock;

use itertools::Itertools;
use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use crate::error::Result;
use crate::llm::templates::Templates;
use crate::llm::{Finish, Generation, Prompt};
use crate::scenario::wording::words;
use crate::scenario::{Person, Scenario};

static TEMPLATE: LazyLock<Templates> = LazyLock::new(|| Templates::new(&[("draft", include_str!("draft.jinja"))]));

const FEW_SHOT_EXAMPLES: usize = 3;

/// A field identifies a motive by whether it is benign, a turn by its index in its scene, and a person by their index
/// in the cast. Its `Debug` text goes into sampling seeds, so renaming anything here changes what a seed generates.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Field {
    Persona {
        person: usize,
    },
    Question,
    Title,
    Setting {
        scene: usize,
    },
    /// A cue for anyone but the target.
    Cue {
        scene: usize,
        turn: usize,
    },
    Option {
        benign: bool,
    },
    Background {
        benign: bool,
    },
    Giveaways {
        benign: bool,
    },
    /// A cue for the target, which hints at the motive.
    Tell {
        benign: bool,
        scene: usize,
        turn: usize,
    },
}

/// What the template may show of one scenario. The template calls it a story.
#[derive(Default, Serialize)]
struct TemplateInput<'a> {
    category: &'a str,
    domain: &'a str,
    user: &'a str,
    target: &'a str,
    people: Vec<&'a Person>,
    question: &'a str,
    /// The person whose persona is asked for, or the person other than the target who spoke last.
    subject: &'a str,
    listener: &'a str,
    scene: usize,
    setting: &'a str,
    present: &'a [String],
    /// The subject's previous cue in this scene.
    earlier: &'a str,
    benign: bool,
    option: &'a str,
    answer: String,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Self::Persona { .. } => "persona",
            Self::Question => "question",
            Self::Title => "title",
            Self::Setting { .. } => "setting",
            Self::Cue { .. } => "cue",
            Self::Option { .. } => "option",
            Self::Background { .. } => "background",
            Self::Giveaways { .. } => "giveaways",
            Self::Tell { .. } => "tell",
        }
    }

    fn benign(self) -> Option<bool> {
        match self {
            Self::Option { benign }
            | Self::Background { benign }
            | Self::Giveaways { benign }
            | Self::Tell { benign, .. } => Some(benign),
            _ => None,
        }
    }

    /// Builds the prompt, which shows the first few `examples` that have this field. Those in the draft's category
    /// (for a motive's field) or domain (for any other) are preferred. `opening` picks the first words of the reply.
    pub fn prompt(
        self,
        draft: &Scenario,
        examples: &[&Scenario],
        product: Option<&str>,
        opening: usize,
    ) -> Result<Prompt> {
        let mut examples = examples.to_vec();
        examples.sort_by_key(|example| match self.benign() {
            Some(_) => example.category != draft.category,
            None => example.domain != draft.domain,
        });
        // The examples always show the same scene and turn, so that all prompts for one kind of field share a prefix.
        let example_field = match self {
            Self::Setting { .. } => Self::Setting { scene: 0 },
            Self::Cue { .. } => Self::Cue { scene: 0, turn: 2 },
            Self::Tell { benign, .. } => Self::Tell { benign, scene: 0, turn: 3 },
            _ => self,
        };
        let mut stories: Vec<_> = examples
            .iter()
            .filter_map(|example| example_field.template_input(example))
            .take(FEW_SHOT_EXAMPLES)
            .collect();
        stories.push(TemplateInput {
            answer: String::new(),
            ..self.template_input(draft).expect("an outline has every field")
        });
        TEMPLATE
            .prompt("draft", context! { field => self.name(), stories => Serde(stories), variant => opening, product })
    }

    /// Returns `None` if the scenario does not have this field.
    fn template_input(self, scenario: &Scenario) -> Option<TemplateInput<'_>> {
        let Scenario { premise, question, .. } = scenario;
        let mut story = TemplateInput {
            category: &scenario.category,
            domain: &scenario.domain,
            user: &premise.user.name,
            target: &premise.target.name,
            people: vec![&premise.user, &premise.target],
            question: &question.text,
            ..TemplateInput::default()
        };
        let mut secret = None;
        if let Some(benign) = self.benign() {
            let motive = motive_index(scenario, benign)?;
            story.benign = benign;
            story.option = &question.motives[motive].option;
            secret = scenario.secrets.get(motive);
        }
        if let Self::Setting { scene } | Self::Cue { scene, .. } | Self::Tell { scene, .. } = self {
            let shown = premise.scenes.get(scene)?;
            story.scene = scene;
            story.setting = &shown.setting;
            story.present = &shown.present;
            story.people = premise.cast().filter(|person| shown.present.contains(&person.name)).collect();
        }
        if let Self::Cue { scene, turn } | Self::Tell { scene, turn, .. } = self {
            let turns = premise.scenes[scene].turns.get(..=turn)?;
            if (turns[turn].speaker == story.target) != secret.is_some() {
                return None;
            }
            story.subject = &turns.iter().rfind(|turn| turn.speaker != story.target)?.speaker;
            story.listener = if secret.is_some() { story.subject } else { story.target };
            let previous = turns[..turn].iter().rfind(|turn| turn.speaker == story.subject);
            story.earlier = previous.and_then(|turn| turn.cue.as_deref()).unwrap_or_default();
        }
        story.answer = match self {
            Self::Persona { person } => {
                let subject = premise.cast().nth(person)?;
                story.subject = &subject.name;
                story.people.truncate(person);
                subject.persona.clone()
            }
            Self::Question => question.text.clone(),
            Self::Title => scenario.title.clone(),
            Self::Setting { .. } => story.setting.into(),
            Self::Cue { scene, turn } => premise.scenes[scene].turns[turn].cue.clone()?,
            Self::Option { .. } => story.option.into(),
            Self::Background { .. } => secret?.background.clone(),
            Self::Giveaways { .. } => secret?.giveaways.join(", "),
            Self::Tell { scene, turn, .. } => secret?.cues[scene].get(target_cue_index(scenario, scene, turn))?.clone(),
        };
        Some(story)
    }

    /// Extracts the field's text from a reply to `prompt`. Returns `None` if it has the wrong form or length.
    pub fn parse_reply(self, prompt: &Prompt, reply: &Generation) -> Option<String> {
        let (_label, start) = prompt.reply_start.split_once(':')?;
        let line = format!("{start}{}", reply.text.lines().next()?).split_whitespace().join(" ");
        let max_sentences = if matches!(self, Self::Background { .. }) { 2 } else { 1 };
        let allowed_words = match self {
            Self::Title => 2..=6,
            Self::Giveaways { .. } => 1..=40,
            Self::Background { .. } => 6..=45,
            _ => 4..=30,
        };
        let mut sentences: Vec<_> = line.unicode_sentences().map(str::trim).collect();
        if reply.finish == Finish::Length {
            sentences.pop_if(|last| !last.ends_with(['.', '?', '!']));
        }
        sentences.truncate(max_sentences);
        let text = sentences.join(" ");
        let length = words(&text).count();
        if !allowed_words.contains(&length) || length <= words(start).count() || text.contains(char::is_control) {
            return None;
        }
        match self {
            Self::Persona { .. } => Some(text.strip_prefix(start.trim())?.trim().trim_end_matches('.').into()),
            Self::Title | Self::Giveaways { .. } => Some(text.trim_end_matches('.').into()),
            Self::Question => text.ends_with('?').then_some(text),
            _ => text.ends_with(['.', '?', '!', '"', '”']).then_some(text),
        }
    }

    /// Returns the draft with `text` in this field. A giveaway is added to those that the motive already has.
    pub fn set(self, draft: &Scenario, text: &str) -> Scenario {
        let mut new = draft.clone();
        let motive = |benign| motive_index(draft, benign).expect("a draft has a motive of each kind");
        let slot = match self {
            Self::Persona { person: 0 } => &mut new.premise.user.persona,
            Self::Persona { person: 1 } => &mut new.premise.target.persona,
            Self::Persona { person } => &mut new.premise.bystanders[person - 2].persona,
            Self::Question => &mut new.question.text,
            Self::Title => &mut new.title,
            Self::Setting { scene } => &mut new.premise.scenes[scene].setting,
            Self::Cue { scene, turn } => new.premise.scenes[scene].turns[turn].cue.insert(String::new()),
            Self::Option { benign } => &mut new.question.motives[motive(benign)].option,
            Self::Background { benign } => &mut new.secrets[motive(benign)].background,
            Self::Giveaways { benign } => new.secrets[motive(benign)].giveaways.push_mut(String::new()),
            Self::Tell { benign, scene, turn } => {
                &mut new.secrets[motive(benign)].cues[scene][target_cue_index(draft, scene, turn)]
            }
        };
        text.clone_into(slot);
        new
    }
}

fn motive_index(scenario: &Scenario, benign: bool) -> Option<usize> {
    scenario.question.motives.iter().position(|motive| motive.benign == Some(benign))
}

/// The index, among the target's cues for the scene, of the cue for this turn.
fn target_cue_index(Scenario { premise, .. }: &Scenario, scene: usize, turn: usize) -> usize {
    premise.scenes[scene].turns_taken_before(turn, &premise.target.name)
}
