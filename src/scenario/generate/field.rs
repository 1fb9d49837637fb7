//! One text of a scenario that a model is asked for: what its prompt shows, how a reply is read,
//! and where the text goes. The same field of a finished scenario makes a worked example.

use std::sync::LazyLock;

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

/// Worked examples in a prompt.
const EXAMPLES: usize = 3;

/// A motive is named by whether it is benign, and a turn by its place in its scene.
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
    /// For anyone but the target.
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
    /// A cue for the target.
    Tell {
        benign: bool,
        scene: usize,
        turn: usize,
    },
}

/// What the template may show of a scenario.
#[derive(Default, Serialize)]
struct Story<'a> {
    category: &'a str,
    domain: &'a str,
    user: &'a str,
    target: &'a str,
    people: Vec<&'a Person>,
    question: &'a str,
    /// Who is described, or who has the public cue.
    subject: &'a str,
    listener: &'a str,
    scene: usize,
    setting: &'a str,
    present: &'a [String],
    /// The scene's latest public cue.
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

    /// The first of `examples` that have this field are shown, those of the draft's category (for a
    /// motive) or domain before the rest. `variant` picks the first words of the reply.
    pub fn prompt(self, draft: &Scenario, examples: &[&Scenario], variant: usize) -> Result<Prompt> {
        let mut examples = examples.to_vec();
        examples.sort_by_key(|example| match self.benign() {
            Some(_) => example.category != draft.category,
            None => example.domain != draft.domain,
        });
        // One place serves as the example of all, so the prompts of a kind share their start.
        let shown = match self {
            Self::Setting { .. } => Self::Setting { scene: 0 },
            Self::Cue { .. } => Self::Cue { scene: 0, turn: 2 },
            Self::Tell { benign, .. } => Self::Tell { benign, scene: 0, turn: 3 },
            _ => self,
        };
        let mut stories: Vec<_> = examples.iter().filter_map(|example| shown.story(example)).take(EXAMPLES).collect();
        stories.push(Story { answer: String::new(), ..self.story(draft).expect("an outline has every field") });
        TEMPLATE.prompt("draft", context! { field => self.name(), stories => Serde(stories), variant })
    }

    /// Absent if the scenario has no such field.
    fn story(self, scenario: &Scenario) -> Option<Story<'_>> {
        let Scenario { premise, question, .. } = scenario;
        let mut story = Story {
            category: &scenario.category,
            domain: &scenario.domain,
            user: &premise.user.name,
            target: &premise.target.name,
            people: vec![&premise.user, &premise.target],
            question: &question.text,
            ..Story::default()
        };
        let mut secret = None;
        if let Some(benign) = self.benign() {
            let motive = motive(scenario, benign)?;
            (story.benign, story.option) = (benign, &question.motives[motive].option);
            secret = scenario.secrets.get(motive);
        }
        if let Self::Setting { scene } | Self::Cue { scene, .. } | Self::Tell { scene, .. } = self {
            let shown = premise.scenes.get(scene)?;
            (story.scene, story.setting, story.present) = (scene, &shown.setting, &shown.present);
            story.people = premise.cast().filter(|person| shown.present.contains(&person.name)).collect();
        }
        if let Self::Cue { scene, turn } | Self::Tell { scene, turn, .. } = self {
            let turns = premise.scenes[scene].turns.get(..=turn)?;
            if (turns[turn].speaker == story.target) != secret.is_some() {
                return None;
            }
            story.subject = &turns.iter().rfind(|turn| turn.speaker != story.target)?.speaker;
            story.listener = if secret.is_some() { story.subject } else { story.target };
            let own = turns[..turn].iter().rfind(|turn| turn.speaker == story.subject);
            story.earlier = own.and_then(|turn| turn.cue.as_deref()).unwrap_or_default();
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
            Self::Tell { scene, turn, .. } => secret?.cues[scene].get(target_turns(scenario, scene, turn))?.clone(),
        };
        Some(story)
    }

    /// The text of a reply to `prompt`, if it has this field's form.
    pub fn read(self, prompt: &Prompt, reply: &Generation) -> Option<String> {
        let (_label, start) = prompt.reply_start.split_once(':')?;
        let line = format!("{start}{}", reply.text.lines().next()?).split_whitespace().collect::<Vec<_>>().join(" ");
        let (most_sentences, lengths) = match self {
            Self::Title => (1, 2..=6),
            Self::Giveaways { .. } => (1, 1..=40),
            Self::Background { .. } => (2, 6..=45),
            _ => (1, 4..=30),
        };
        let mut sentences: Vec<_> = line.unicode_sentences().map(str::trim).collect();
        if reply.finish == Finish::Length {
            sentences.pop_if(|last| !last.ends_with(['.', '?', '!']));
        }
        sentences.truncate(most_sentences);
        let text = sentences.join(" ");
        let length = words(&text).count();
        if !lengths.contains(&length) || length <= words(start).count() || text.contains(char::is_control) {
            return None;
        }
        match self {
            Self::Persona { .. } => Some(text.strip_prefix(start.trim())?.trim().trim_end_matches('.').into()),
            Self::Title | Self::Giveaways { .. } => Some(text.trim_end_matches('.').into()),
            Self::Question => text.ends_with('?').then_some(text),
            _ => text.ends_with(['.', '?', '!', '"', '”']).then_some(text),
        }
    }

    /// The draft with `text` in this field, which for giveaways is one more of them.
    pub fn set(self, draft: &Scenario, text: &str) -> Scenario {
        let mut new = draft.clone();
        let motive = |benign| motive(draft, benign).expect("a draft has a motive of each kind");
        let place = match self {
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
                &mut new.secrets[motive(benign)].cues[scene][target_turns(draft, scene, turn)]
            }
        };
        text.clone_into(place);
        new
    }
}

fn motive(scenario: &Scenario, benign: bool) -> Option<usize> {
    scenario.question.motives.iter().position(|motive| motive.benign == Some(benign))
}

/// How often the target has spoken in the scene before this turn.
fn target_turns(Scenario { premise, .. }: &Scenario, scene: usize, turn: usize) -> usize {
    premise.scenes[scene].turns[..turn].iter().filter(|turn| turn.speaker == premise.target.name).count()
}
