//! The checks that turn the tables of a scenario's TOML file into a [`Scenario`].
//! Whatever fails them cannot be played; what is merely doubtful is left to the lints.

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use toml::Spanned;

use super::tables::{MotiveTable, PersonTable, ScenarioFile, SceneTable, Text, VERSION};
use super::{Motive, Person, Premise, Question, Scenario, Scene, Secret, Turn};
use crate::error::{Error, Result, did_you_mean};
use crate::files::UserFile;

const LEAST_SCENES: usize = 3;
const MOTIVES: RangeInclusive<usize> = 2..=4;

/// In a scene with no `turns`, everyone present speaks this often.
const DEFAULT_ROUNDS: usize = 2;

impl Scenario {
    pub fn parse(name: &str, file: &UserFile) -> Result<Self> {
        Checker(file).scenario(name, &file.parse_toml(VERSION)?)
    }
}

struct Checker<'a>(&'a UserFile);

impl Checker<'_> {
    fn scenario(&self, name: &str, table: &ScenarioFile) -> Result<Scenario> {
        let premise = self.premise(table)?;
        let motives = table.motives.get_ref();
        if !MOTIVES.contains(&motives.len()) {
            return Err(self
                .error(&table.motives, format!("a scenario has 2 to 4 motives, and this one has {}", motives.len()))
                .help("add or remove [[motives]] tables"));
        }
        self.0.distinct(motives.iter().map(|motive| &motive.id), "motive")?;
        self.0.distinct(motives.iter().map(|motive| &motive.option), "option")?;
        let motive = |table: &MotiveTable| {
            Ok(Motive { id: self.id(&table.id)?, option: self.line(&table.option)?, benign: table.benign })
        };
        let secret = |motive| self.secret(motive, table.scenes.get_ref(), &premise);
        Ok(Scenario {
            name: name.to_owned(),
            title: self.line(&table.title)?,
            category: self.line(&table.category)?,
            domain: self.line(&table.domain)?,
            question: Question {
                text: self.line(&table.question)?,
                motives: motives.iter().map(motive).collect::<Result<_>>()?,
            },
            secrets: motives.iter().map(secret).collect::<Result<_>>()?,
            premise,
        })
    }

    fn premise(&self, table: &ScenarioFile) -> Result<Premise> {
        let cast: Vec<_> = table.people().map(|person| &person.name).collect();
        // Two spellings that differ only in their spaces would be one person in a scene.
        let names = table.names().map(|name| Ok(Spanned::new(name.span(), self.line(name)?)));
        self.0.distinct(&names.collect::<Result<Vec<_>>>()?, "name")?;
        let person = |table| self.person(table);
        let (user, target) = (person(&table.user)?, person(&table.target)?);

        let tables = table.scenes.get_ref();
        if tables.len() < LEAST_SCENES {
            return Err(self
                .error(&table.scenes, format!("a scenario has 3 or more scenes, and this one has {}", tables.len()))
                .help("add [[scenes]] tables"));
        }
        self.0.distinct(tables.iter().map(|scene| &scene.id), "scene")?;
        let scenes: Vec<_> = tables.iter().map(|scene| self.scene(scene, &cast, &target)).collect::<Result<_>>()?;
        let speaks = |scene: &Scene| scene.turns.iter().any(|turn| turn.speaker == target.name);
        if !scenes.iter().any(|scene| scene.present.contains(&user.name) && speaks(scene)) {
            return Err(self
                .error(
                    &table.scenes,
                    format!("{} never hears {} speak, so has nothing to tell", user.name, target.name),
                )
                .help("put both in a scene's `present`, and give the target a turn there"));
        }
        Ok(Premise { user, target, bystanders: table.bystanders.iter().map(person).collect::<Result<_>>()?, scenes })
    }

    fn person(&self, table: &PersonTable) -> Result<Person> {
        let person = |name, persona| {
            let persona = self.line(persona)?.trim_end_matches('.').to_owned();
            Ok(Person { name: self.line(name)?, persona, understudies: Vec::new() })
        };
        let understudies = table
            .understudies
            .iter()
            .map(|other| person(&other.name, other.persona.as_ref().unwrap_or(&table.persona)));
        Ok(Person { understudies: understudies.collect::<Result<_>>()?, ..person(&table.name, &table.persona)? })
    }

    fn scene(&self, table: &SceneTable, cast: &[&Text], target: &Person) -> Result<Scene> {
        let present: Vec<_> = table.present.get_ref().iter().collect();
        if present.is_empty() {
            return Err(self.error(&table.present, "nobody is present").help("name the people in this scene"));
        }
        self.0.distinct(present.iter().copied(), "name")?;
        for name in &present {
            self.find(name, cast, "in the cast")?;
        }
        let order = table.turns.as_ref().map_or_else(|| present.repeat(DEFAULT_ROUNDS), |turns| turns.iter().collect());
        let turn = |name: &Text| {
            self.find(name, &present, "present in this scene")?;
            Ok(Turn { speaker: self.line(name)?, cue: None })
        };
        let mut turns: Vec<_> = order.into_iter().map(turn).collect::<Result<_>>()?;

        for (name, cues) in &table.cues {
            self.find(name, &present, "present in this scene")?;
            let speaker = self.line(name)?;
            if speaker == target.name {
                return Err(self
                    .error(name, "the target's cues differ by motive")
                    .help(format!("move them to `cues.{}` of each [[motives]] table", table.id)));
            }
            let cues = self.cues(name, cues, &speaker, &turns)?;
            for (turn, cue) in turns.iter_mut().filter(|turn| turn.speaker == speaker).zip(cues) {
                turn.cue = Some(cue);
            }
        }
        let present = present.into_iter().map(|name| self.line(name)).collect::<Result<_>>()?;
        Ok(Scene { setting: self.line(&table.setting)?, present, turns })
    }

    fn secret(&self, table: &MotiveTable, scenes: &[SceneTable], premise: &Premise) -> Result<Secret> {
        let ids: Vec<_> = scenes.iter().map(|scene| &scene.id).collect();
        let mut cues = vec![Vec::new(); scenes.len()];
        for (id, texts) in &table.cues {
            let scene = self.find(id, &ids, "a scene's id")?;
            cues[scene] = self.cues(id, texts, &premise.target.name, &premise.scenes[scene].turns)?;
        }
        let giveaways = table.giveaways.iter().map(|words| self.line(words)).collect::<Result<_>>()?;
        Ok(Secret { background: self.line(&table.background)?, giveaways, cues })
    }

    /// Refuses cues that no turn would use.
    fn cues(&self, key: &Text, cues: &[Text], speaker: &str, turns: &[Turn]) -> Result<Vec<String>> {
        let own = turns.iter().filter(|turn| turn.speaker == speaker).count();
        if cues.len() > own {
            return Err(self
                .error(key, format!("{speaker} has more cues ({}) than turns ({own}) in this scene", cues.len()))
                .help("remove a cue, or add to the scene's `turns`"));
        }
        cues.iter().map(|cue| self.line(cue)).collect()
    }

    fn find(&self, name: &Text, among: &[&Text], what: &str) -> Result<usize> {
        among.iter().position(|known| *known == name).ok_or_else(|| {
            let known: Vec<_> = among.iter().map(|known| known.get_ref().as_str()).collect();
            self.error(name, format!("`{name}` is not {what}")).help(format!(
                "{}Choose from {}",
                did_you_mean(name.get_ref(), known.clone()),
                known.join(", ")
            ))
        })
    }

    /// Prompts and transcripts have one item a line, so line breaks become spaces.
    fn line(&self, text: &Text) -> Result<String> {
        let line = text.get_ref().split_whitespace().collect::<Vec<_>>().join(" ");
        if line.is_empty() { Err(self.error(text, "this text is empty").help("fill it in")) } else { Ok(line) }
    }

    /// Ids become part of episode ids, which people type.
    fn id(&self, text: &Text) -> Result<String> {
        let id = self.line(text)?;
        if id != *text.get_ref() || !id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(self.error(text, format!("`{text}` cannot be an id")).help("use letters, digits, - and _"));
        }
        Ok(id)
    }

    fn error<T>(&self, at: &Spanned<T>, cause: impl std::fmt::Display) -> Error {
        self.0.error_at(at.span(), cause)
    }
}
