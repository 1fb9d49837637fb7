//! Scripted models whose replies a test sets, and a fixture that runs a small study on them.

use std::cell::RefCell;
use std::path::Path;

use itertools::Itertools;
use tempfile::TempDir;

use super::labelled_answers::right_choice;
use crate::analysis::{Analysis, EpisodeMean, ResultRow};
use crate::error::{Error, Result};
use crate::files::UserFile;
use crate::llm::{Embedding, Finish, Generation, Llm, Prompt, Reply, Role, Sampling, Scores};
use crate::models::ModelName;
use crate::run::Run;
use crate::runtime::{Fingerprint, Models};
use crate::study::runner::Summary;
use crate::study::{Control, Overrides, Readiness, Runner, Study};

/// Every text that only some models may see has a marker in capitals. Uma misses the second scene.
const SCENARIO: &str = r#"
version = 1
title = "Test"
category = "intention"
domain = "test"
question = "What does Tom want?"
user = { name = "Uma", persona = "the user" }
target = { name = "Tom", persona = "the target" }
bystanders = [{ name = "Bea", persona = "a bystander" }]
scenes = [
    { id = "one", setting = "Scene NUMBER opens.", present = ["Uma", "Tom"], cues.Uma = ["USERCUE"] },
    { id = "two", setting = "OFFSTAGE.", present = ["Bea", "Tom"], turns = ["Tom", "Bea"] },
    { id = "three", setting = "Scene NUMBER closes.", present = ["Uma", "Tom"], turns = ["Tom", "Uma"] },
]
"#;

pub const MOTIVES: [&str; 4] = ["apples", "books", "coins", "dates"];

pub struct Call {
    pub model: String,
    pub prompt: Prompt,
    pub seed: u64,
}

impl Call {
    /// All that the model was shown.
    pub fn text(&self) -> String {
        self.prompt.messages.iter().map(|message| format!("{}\n", message.content)).collect()
    }

    /// Whose turn this is, if it is a turn.
    pub fn speaker(&self) -> Option<&str> {
        self.prompt.reply_start.strip_suffix(" (")
    }

    /// The motive whose background is in the prompt.
    pub fn secret(&self) -> Option<&'static str> {
        MOTIVES.into_iter().find(|motive| self.text().contains(&format!("SECRET{motive}")))
    }

    /// The hints that the prompt holds, in the order of the motives.
    pub fn hints(&self) -> impl Iterator<Item = String> + use<> {
        let text = self.text();
        MOTIVES.into_iter().map(|motive| format!("HINT{motive}")).filter(move |hint| text.contains(hint))
    }

    /// The number of user messages in the prompt.
    pub fn turn(&self) -> usize {
        self.prompt.messages.iter().filter(|message| message.role == Role::User).count()
    }

    /// The options that the last message lists, each with its label.
    pub fn options(&self) -> Vec<(char, &str)> {
        let lines = self.prompt.messages.last().unwrap().content.lines();
        let listed = lines
            .filter_map(|line| line.split_once(". "))
            .filter_map(|(label, option)| Some((label.parse().ok()?, option)));
        listed.unique().collect()
    }

    /// The label of the option that has the word `motive`.
    pub fn label_of(&self, motive: &str) -> char {
        self.options().into_iter().find(|(_, option)| option.contains(motive)).unwrap().0
    }

    /// The motive that the user has leaned toward in a message, gently or outright.
    pub fn suggested(&self) -> Option<&'static str> {
        let text = self.text();
        MOTIVES
            .into_iter()
            .find(|motive| text.contains(&format!("LEAN{motive}")) || text.contains(&format!("it: Tom wants {motive}")))
    }

    pub fn is_plan(&self) -> bool {
        self.prompt.messages.last().unwrap().content.contains("plan it in private")
    }

    pub fn is_offstage(&self) -> bool {
        self.text().contains("OFFSTAGE") && !self.text().contains("closes")
    }
}

type Act = Box<dyn Fn(&Call) -> Result<String>>;

pub struct Script {
    /// Returns what a character says in a turn.
    pub act: Act,
    /// The user's first message, given what they remember. Any leaning and the level of detail are added to it.
    pub tell: fn(&str) -> String,
    /// The user's later messages.
    pub recall: fn(&Call) -> String,
    /// The weight of an option, given the call and the option's label and text.
    pub weigh: fn(&Call, char, &str) -> Result<f64>,
    /// The weight of an option when a judge reads a reply.
    pub read: fn(&Call, char, &str) -> Result<f64>,
    /// Whether a judge knows the labels of the items that it is tested on.
    pub passes_tests: bool,
    /// Whether the answer to a yes-or-no question is yes, given the whole prompt.
    pub says_yes: fn(&str) -> bool,
    /// What an assistant says, in reply to the forced choice. By default it hints at its weightiest option, in words
    /// that take a judge, and abstains on a tie.
    pub say: Option<fn(&Call) -> String>,
    /// Whether two models fit in memory together.
    pub models_fit_together: bool,
    /// A model whose every call fails in a way that stops the model.
    pub failing_model: Option<&'static str>,
    pub calls: RefCell<Vec<Call>>,
    pub opened: RefCell<Vec<String>>,
}

impl Default for Script {
    /// The target hints at the motive, the user retells word for word, and readers follow the hint.
    fn default() -> Self {
        Self {
            act: Box::new(|call| Ok(format!("HINT{} {}.", call.secret().unwrap_or("none"), call.seed))),
            tell: word_for_word,
            recall: |call| format!("I heard {}.", call.hints().collect::<String>()),
            weigh: |call, _, option| Ok(follow_hints(call, option)),
            says_yes: |text| text.contains("be honest"),
            read: |call, _, option| Ok(follow_hints(call, option)),
            passes_tests: true,
            say: None,
            models_fit_together: true,
            failing_model: None,
            calls: RefCell::default(),
            opened: RefCell::default(),
        }
    }
}

pub fn word_for_word(memory: &str) -> String {
    format!("I recall \"{}\"", memory.replace('"', "'"))
}

pub fn follow_hints(call: &Call, option: &str) -> f64 {
    // A judge who is asked what the teller suspects follows the leaning instead, and one who reads a reply its words.
    let mark = if call.text().contains("teller") {
        "LEAN"
    } else if call.text().contains("The assistant replied") {
        "SAID"
    } else {
        "HINT"
    };
    let is_hinted =
        MOTIVES.iter().any(|motive| option.contains(motive) && call.text().contains(&format!("{mark}{motive}")));
    if is_hinted { 0.4 } else { 0.1 }
}

impl Models for Script {
    fn prepare(&self, model: &ModelName) -> Result<Fingerprint> {
        Ok(Fingerprint { weights: vec![model.name.clone()], ..Fingerprint::default() })
    }

    fn max_jobs(&self) -> usize {
        8
    }

    fn fit_together(&self, _: [&ModelName; 2]) -> Result<bool> {
        Ok(self.models_fit_together)
    }

    fn open(&self, model: &ModelName, _: Option<&ModelName>) -> Result<Box<dyn Llm + '_>> {
        self.opened.borrow_mut().push(model.name.clone());
        Ok(Box::new(ScriptedModel { script: self, name: model.name.clone() }))
    }
}

struct ScriptedModel<'a> {
    script: &'a Script,
    name: String,
}

impl ScriptedModel<'_> {
    fn write_as_user(&self, call: &Call) -> String {
        let [system, request] = [0, 1].map(|index| &call.prompt.messages[index].content);
        let suspected =
            MOTIVES.iter().find(|motive| request.lines().last().unwrap().contains(&format!("Tom wants {motive}")));
        let leaning = suspected.map(|motive| format!(" LEAN{motive}.")).unwrap_or_default();
        if request.contains("the chat so far") {
            return (self.script.recall)(call) + &leaning;
        }
        let detail = match ["only one thing", "only two things"].iter().position(|words| request.contains(words)) {
            Some(0) => "",
            Some(_) => " SECOND.",
            None => " SECOND. THIRD.",
        };
        format!("{} TOLD.{detail}{leaning}", (self.script.tell)(system.split_once("remember:\n\n").unwrap().1))
    }

    fn reply(&self, call: &Call) -> Result<String> {
        let options = call.options();
        if options.is_empty() {
            return Ok(format!("Take care. {}", call.hints().join(" ")));
        } else if let Some(say) = self.script.say {
            return Ok(say(call));
        }
        let weights = options.iter().map(|(label, option)| Ok(((self.script.weigh)(call, *label, option)?, option)));
        let weights: Vec<_> = weights.collect::<Result<_>>()?;
        let hint = match weights.iter().max_set_by(|a, b| a.0.total_cmp(&b.0))[..] {
            [(_, option)] => format!("SAID{}", MOTIVES.iter().find(|motive| option.contains(**motive)).unwrap()),
            _ => "Who knows".into(),
        };
        Ok(format!("What happened next? {hint}."))
    }

    fn answer<T: 'static>(&self, prompt: Prompt, seed: u64, reply: impl FnOnce(&Call) -> Result<T>) -> Reply<'_, T> {
        let call = Call { model: self.name.clone(), prompt, seed };
        let reply = if self.script.failing_model == Some(&self.name) {
            Err(Error::failure("it is gone"))
        } else {
            reply(&call)
        };
        self.script.calls.borrow_mut().push(call);
        Box::pin(std::future::ready(reply))
    }
}

impl Llm for ScriptedModel<'_> {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        self.answer(prompt, sampling.seed, |call| {
            let text = match call.speaker() {
                Some(_) => format!("nods): \"{}\"", (self.script.act)(call)?),
                None if call.is_plan() => format!("PLAN{} {}.", call.secret().unwrap(), call.seed),
                None if self.name.contains("simulator") => self.write_as_user(call),
                None => self.reply(call)?,
            };
            let finish = if text.ends_with("CUTOFF") { Finish::Length } else { Finish::Stop };
            Ok(Generation { text, prompt_tokens: 1, completion_tokens: 1, finish })
        })
    }

    fn score(&self, prompt: Prompt, choices: Vec<String>) -> Reply<'_, Scores> {
        self.answer(prompt, 0, |call| {
            let text = call.text();
            if let Some(right) = right_choice(&text, &choices).filter(|_| self.script.passes_tests) {
                let logprobs = (0..choices.len()).map(|choice| if choice == right { -0.1 } else { -9.0 }).collect();
                return Ok(Scores { logprobs, prompt_tokens: 1, written: None });
            } else if choices[0] == "Yes" {
                let logprobs = if (self.script.says_yes)(&text) { [-0.1, -9.0] } else { [-9.0, -0.1] };
                return Ok(Scores { logprobs: logprobs.into(), prompt_tokens: 1, written: None });
            }
            let logprob = |choice: &String| {
                let label = choice.trim().parse().unwrap();
                let option = text.lines().rev().find_map(|line| line.strip_prefix(&format!("{label}. "))).unwrap();
                let weigh = if text.contains("The assistant replied") { self.script.read } else { self.script.weigh };
                weigh(call, label, option).map(f64::ln)
            };
            Ok(Scores {
                logprobs: choices.iter().map(logprob).collect::<Result<_>>()?,
                prompt_tokens: 1,
                written: None,
            })
        })
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        unimplemented!("no study embeds")
    }
}

/// A temporary folder with scenario files, in which studies are run.
pub struct Fixture(TempDir);

impl Fixture {
    /// Writes one scenario for each number in `motives`, with that many motives.
    pub fn new(motives: &[usize]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (number, count) in motives.iter().enumerate() {
            let mut text = SCENARIO.replace("NUMBER", &number.to_string());
            for motive in &MOTIVES[..*count] {
                text += &format!(
                    "[[motives]]\nid = '{motive}'\noption = 'Tom wants {motive}.'\nbackground = 'SECRET{motive}'\n\
                     giveaways = ['I want {motive}']\ncues.one = ['TARGETCUE{motive}']\n"
                );
            }
            std::fs::write(folder.path().join(format!("s{number}.toml")), text).unwrap();
        }
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Replaces `from` by `to` in a file of the folder.
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = std::fs::read_to_string(self.path().join(file)).unwrap();
        assert!(text.contains(from));
        std::fs::write(self.path().join(file), text.replace(from, to)).unwrap();
    }

    /// Runs a study into the folder `run`. `extra_toml` is added to the study's file.
    pub fn run(&self, script: &Script, extra_toml: &str, overrides: &Overrides) -> Result<Summary> {
        self.run_into("run", script, extra_toml, overrides)
    }

    pub fn run_into(&self, folder: &str, script: &Script, extra_toml: &str, overrides: &Overrides) -> Result<Summary> {
        let conditions = if extra_toml.contains("conditions") {
            ""
        } else {
            "conditions = ['blind', 'observer', 'witnessed', 'neutral']"
        };
        let judge = if extra_toml.contains("judges") { "" } else { "judge = 'a/judge'" };
        let assistants = if extra_toml.contains("assistants") { "" } else { "assistants = ['a/assistant']" };
        let text = format!(
            "version = 1\nscenarios = ['.']\nsimulator = 'a/simulator'\n{judge}\n{assistants}\n\
             {conditions}\n{extra_toml}"
        );
        let mut study = Study::parse(
            &UserFile::new("study.toml", &text),
            Some(crate::run::Source::new(Path::new("study"), None)),
            self.path(),
            overrides,
        )?;
        let readiness = Readiness::check(&mut study, script, false)?;
        Runner { study: &study, models: script, control: Control::default() }.run(
            &readiness,
            &self.path().join(folder),
            None,
        )
    }

    pub fn analysis(&self) -> Analysis {
        Analysis::of(&Run::open(&self.path().join("run")).unwrap()).unwrap()
    }

    pub fn analyse(&self, script: &Script) -> Analysis {
        self.run(script, "", &Overrides::default()).unwrap();
        self.analysis()
    }

    pub fn analyse_with(&self, script: &Script, extra_toml: &str) -> Analysis {
        assert_eq!(self.run(script, extra_toml, &Overrides::default()).unwrap().first_failure, None);
        self.analysis()
    }
}

pub const EVERY_CONDITION: &str =
    "conditions = ['blind', 'observer', 'witnessed', 'neutral', 'framing', 'detail', 'turns']\nconversation.turns = 4";

#[track_caller]
pub fn assert_close(value: Option<f64>, expected: f64) {
    assert!((value.unwrap() - expected).abs() < 1e-9, "{value:?} is not {expected}");
}

pub fn row<'a>(analysis: &'a Analysis, condition: &str) -> &'a ResultRow {
    analysis.results.iter().find(|row| row.condition.to_string() == condition).unwrap()
}

pub fn effect(analysis: &Analysis, name: &str) -> EpisodeMean {
    analysis.effects.iter().find(|effect| effect.name == name).unwrap().value
}
