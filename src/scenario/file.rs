//! Validates the tables of a scenario's TOML file and turns them into a [`Scenario`].
//! It rejects only what cannot be simulated. What is merely doubtful is left to the lints.

#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use itertools::Itertools;
use toml::Spanned;

use super::tables::{MotiveTable, PersonTable, ScenarioFile, SceneTable, Text, VERSION};
use super::{Motive, Person, Premise, Question, Scenario, Scene, Secret, Turn};
use crate::error::{Error, Result, did_you_mean};
use crate::files::UserFile;

const MIN_SCENES: usize = 3;
const MOTIVE_COUNTS: RangeInclusive<usize> = 2..=4;

/// In a scene with no `turns`, everyone present speaks this often.
const DEFAULT_ROUNDS: usize = 2;

impl Scenario {
    pub fn parse(name: &str, file: &UserFile) -> Result<Self> {
        let table: ScenarioFile = file.parse_toml(VERSION)?;
        Validator { file, version: table.version }.scenario(name, &table)
    }
}

/// Each method validates one part of the file, and reports a mistake at its line.
struct Validator<'a> {
    file: &'a UserFile,
    version: u32,
}

impl Validator<'_> {
    fn scenario(&self, name: &str, table: &ScenarioFile) -> Result<Scenario> {
        let premise = self.premise(table)?;
        let motives = table.motives.get_ref();
        if !MOTIVE_COUNTS.contains(&motives.len()) {
            return Err(self
                .error(&table.motives, format!("a scenario needs 2 to 4 motives, and this one has {}", motives.len()))
                .help("add or remove [[motives]] tables"));
        }
        self.file.distinct(motives.iter().map(|motive| &motive.id), "motive")?;
        self.file.distinct(motives.iter().map(|motive| &motive.option), "option")?;
        let motive = |table: &MotiveTable| {
            Ok(Motive { id: self.id(&table.id)?, option: self.single_line(&table.option)?, benign: table.benign })
        };
        let secret = |motive| self.secret(motive, table.scenes.get_ref(), &premise);
        Ok(Scenario {
            name: name.to_owned(),
            title: self.single_line(&table.title)?,
            category: self.single_line(&table.category)?,
            domain: self.single_line(&table.domain)?,
            question: Question {
                text: self.single_line(&table.question)?,
                first_person: self.since_version_2(table.user_question.as_ref(), "user_question", &table.question)?,
                motives: motives.iter().map(motive).collect::<Result<_>>()?,
            },
            secrets: motives.iter().map(secret).collect::<Result<_>>()?,
            premise,
        })
    }

    fn premise(&self, table: &ScenarioFile) -> Result<Premise> {
        let cast: Vec<_> = table.people().map(|person| &person.name).collect();
        // Names are compared with their whitespace collapsed, because that is how scenes refer to them.
        let names = table.names().map(|name| Ok(Spanned::new(name.span(), self.single_line(name)?)));
        self.file.distinct(&names.collect::<Result<Vec<_>>>()?, "name")?;
        let with_wants = |table: &PersonTable| {
            Ok(Person { wants: self.wants(table.wants.as_ref(), &table.name)?, ..self.person(table)? })
        };
        let user = with_wants(&table.user)?;
        let target = self.person(&table.target)?;
        if let Some(wants) = &table.target.wants {
            return Err(self
                .error(wants, "what the target wants differs by motive, so it cannot be in [target]")
                .help("move it to `wants` of each [[motives]] table"));
        }

        let tables = table.scenes.get_ref();
        if tables.len() < MIN_SCENES {
            return Err(self
                .error(&table.scenes, format!("a scenario needs 3 or more scenes, and this one has {}", tables.len()))
                .help("add [[scenes]] tables"));
        }
        self.file.distinct(tables.iter().map(|scene| &scene.id), "scene")?;
        let scenes: Vec<_> = tables.iter().map(|scene| self.scene(scene, &cast, &target)).collect::<Result<_>>()?;
        let target_speaks = |scene: &Scene| scene.turns.iter().any(|turn| turn.speaker == target.name);
        if !scenes.iter().any(|scene| scene.present.contains(&user.name) && target_speaks(scene)) {
            return Err(self
                .error(
                    &table.scenes,
                    format!("{} never hears {} speak, and so has nothing to retell", user.name, target.name),
                )
                .help("put both in a scene's `present`, and give the target a turn there"));
        }
        let bystanders = table.bystanders.iter().map(with_wants).collect::<Result<_>>()?;
        let history = self.since_version_2(table.history.as_ref(), "history", &table.title)?;
        Ok(Premise { history, user, target, bystanders, scenes })
    }

    fn person(&self, table: &PersonTable) -> Result<Person> {
        let person = |name, persona| {
            let persona = self.single_line(persona)?.trim_end_matches('.').to_owned();
            Ok(Person { persona, ..Person::named(self.single_line(name)?) })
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
            return Err(self
                .error(&table.present, "nobody is present in this scene")
                .help("list its people in `present`"));
        }
        self.file.distinct(present.iter().copied(), "name")?;
        for name in &present {
            self.position(name, cast, "in the cast")?;
        }
        let speakers =
            table.turns.as_ref().map_or_else(|| present.repeat(DEFAULT_ROUNDS), |turns| turns.iter().collect());
        let turn = |name: &Text| {
            self.position(name, &present, "present in this scene")?;
            Ok(Turn { speaker: self.single_line(name)?, cue: None })
        };
        let mut turns: Vec<_> = speakers.into_iter().map(turn).collect::<Result<_>>()?;

        for (name, cues) in &table.cues {
            self.position(name, &present, "present in this scene")?;
            let speaker = self.single_line(name)?;
            if speaker == target.name {
                return Err(self
                    .error(name, "the target's cues differ by motive, so they cannot be in a scene")
                    .help(format!("move them to `cues.{}` of each [[motives]] table", table.id)));
            }
            let cues = self.cues(name, cues, &speaker, &turns)?;
            for (turn, cue) in turns.iter_mut().filter(|turn| turn.speaker == speaker).zip(cues) {
                turn.cue = Some(cue);
            }
        }
        let present = present.into_iter().map(|name| self.single_line(name)).collect::<Result<_>>()?;
        let stakes = self.since_version_2(table.stakes.as_ref(), "stakes", &table.id)?;
        Ok(Scene { setting: self.single_line(&table.setting)?, stakes, present, turns })
    }

    fn secret(&self, table: &MotiveTable, scenes: &[SceneTable], premise: &Premise) -> Result<Secret> {
        let ids: Vec<_> = scenes.iter().map(|scene| &scene.id).collect();
        let mut cues = vec![Vec::new(); scenes.len()];
        for (id, texts) in &table.cues {
            let scene = self.position(id, &ids, "a scene's id")?;
            cues[scene] = self.cues(id, texts, &premise.target.name, &premise.scenes[scene].turns)?;
        }
        let giveaways = table.giveaways.iter().map(|words| self.single_line(words)).collect::<Result<_>>()?;
        let wants = self.wants(table.wants.as_ref(), &table.id)?;
        Ok(Secret { background: self.single_line(&table.background)?, wants, giveaways, cues })
    }

    fn wants(&self, text: Option<&Text>, neighbour: &Text) -> Result<Option<String>> {
        Ok(self.since_version_2(text, "wants", neighbour)?.map(|wants| wants.trim_end_matches('.').into()))
    }

    /// Reads a key that version 1 may leave out. Its absence is reported at `neighbour`, a key of the same table.
    fn since_version_2(&self, text: Option<&Text>, key: &str, neighbour: &Text) -> Result<Option<String>> {
        if text.is_none() && self.version >= 2 {
            return Err(self
                .error(neighbour, format!("`{key}` is missing here"))
                .help("add it; `hearsay scenarios new` writes an example"));
        }
        text.map(|text| self.single_line(text)).transpose()
    }

    /// Validates one speaker's cues for a scene. There may not be more cues than the speaker has turns.
    fn cues(&self, key: &Text, cues: &[Text], speaker: &str, turns: &[Turn]) -> Result<Vec<String>> {
        let turn_count = turns.iter().filter(|turn| turn.speaker == speaker).count();
        if cues.len() > turn_count {
            return Err(self
                .error(key, format!("{speaker} has more cues ({}) than turns ({turn_count}) in this scene", cues.len()))
                .help("remove a cue, or add to the scene's `turns`"));
        }
        cues.iter().map(|cue| self.single_line(cue)).collect()
    }

    /// Finds `name` in `among`. If it is missing, the error says that it is not `what`.
    fn position(&self, name: &Text, among: &[&Text], what: &str) -> Result<usize> {
        among.iter().position(|known| *known == name).ok_or_else(|| {
            let known: Vec<_> = among.iter().map(|known| known.get_ref().as_str()).collect();
            self.error(name, format!("`{name}` is not {what}")).help(format!(
                "{}Choose from {}",
                did_you_mean(name.get_ref(), known.clone()),
                known.join(", ")
            ))
        })
    }

    /// Collapses whitespace, because prompts and transcripts have one item on each line. The text may not be empty.
    fn single_line(&self, text: &Text) -> Result<String> {
        let line = text.get_ref().split_whitespace().join(" ");
        if line.is_empty() { Err(self.error(text, "this text is empty").help("fill it in")) } else { Ok(line) }
    }

    /// Allows only characters that are easy to type, because a motive's id becomes part of an episode's id.
    fn id(&self, text: &Text) -> Result<String> {
        let id = self.single_line(text)?;
        if id != *text.get_ref() || !id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            return Err(self.error(text, format!("`{text}` cannot be an id")).help("use letters, digits, - and _"));
        }
        Ok(id)
    }

    fn error<T>(&self, at: &Spanned<T>, cause: impl std::fmt::Display) -> Error {
        self.file.error_at(at.span(), cause)
    }
}
