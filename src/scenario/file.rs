//! Validates the tables of a scenario's TOML file and turns them into a [`Scenario`].
//! It rejects only what cannot be simulated. What is merely doubtful is left to the lints.

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;

use itertools::Itertools;
use toml::Spanned;

use super::tables::{MotiveTable, PersonTable, ScenarioFile, SceneTable, Text, VERSION};
use super::{Motive, Person, Premise, Question, Scenario, Scene, Secret, Turn};
use crate::error::{Error, Result, did_you_mean};
use crate::files::{MAX_ERRORS, UserFile};

const MIN_SCENES: usize = 3;
const MOTIVE_COUNTS: RangeInclusive<usize> = 2..=4;

/// In a scene with no `turns`, everyone present speaks this often.
const DEFAULT_ROUNDS: usize = 2;

impl Scenario {
    pub fn parse(name: &str, file: &UserFile) -> Result<Self> {
        let (table, errors) = file.parse_toml_leniently::<ScenarioFile>(VERSION)?;
        let validator = Validator { file, version: table.version, errors: errors.into() };
        let scenario = validator.scenario(name, &table);
        file.refuse(validator.errors.into_inner()).map(|()| scenario)
    }
}

/// Each method reads one part of the file. It notes a mistake at its line and goes on, so that all are reported.
struct Validator<'a> {
    file: &'a UserFile,
    version: u32,
    errors: RefCell<Vec<Error>>,
}

impl Validator<'_> {
    fn scenario(&self, name: &str, table: &ScenarioFile) -> Scenario {
        let premise = self.premise(table);
        let motives = table.motives.get_ref();
        if !MOTIVE_COUNTS.contains(&motives.len()) {
            let cause = format!("a scenario needs 2 to 4 motives, and this one has {}", motives.len());
            self.note(&table.motives, cause, "add or remove [[motives]] tables");
        }
        self.distinct(motives.iter().map(|motive| &motive.id), "motive");
        self.distinct(motives.iter().map(|motive| &motive.option), "option");
        let motive = |table: &MotiveTable| Motive {
            id: self.id(&table.id),
            option: self.single_line(&table.option),
            benign: table.benign,
        };
        let secret = |motive| self.secret(motive, table.scenes.get_ref(), &premise);
        let motives = || motives.iter().take(*MOTIVE_COUNTS.end());
        Scenario {
            name: name.to_owned(),
            title: self.single_line(&table.title),
            category: self.single_line(&table.category),
            domain: self.single_line(&table.domain),
            question: Question {
                text: self.single_line(&table.question),
                first_person: self.since_version_2(table.user_question.as_ref(), "user_question", &table.question),
                motives: motives().map(motive).collect(),
            },
            secrets: motives().map(secret).collect(),
            premise,
        }
    }

    fn premise(&self, table: &ScenarioFile) -> Premise {
        let cast: Vec<_> = table.people().map(|person| &person.name).collect();
        // Names are compared with their whitespace collapsed, because that is how scenes refer to them.
        let names: Vec<_> = table.names().map(|name| Spanned::new(name.span(), self.single_line(name))).collect();
        self.distinct(&names, "name");
        let with_wants =
            |table: &PersonTable| Person { wants: self.wants(table.wants.as_ref(), &table.name), ..self.person(table) };
        let user = with_wants(&table.user);
        let target = self.person(&table.target);
        if let Some(wants) = &table.target.wants {
            let cause = "what the target wants differs by motive, so it cannot be in [target]";
            self.note(wants, cause, "move it to `wants` of each [[motives]] table");
        }

        let tables = table.scenes.get_ref();
        if tables.len() < MIN_SCENES {
            let cause = format!("a scenario needs 3 or more scenes, and this one has {}", tables.len());
            self.note(&table.scenes, cause, "add [[scenes]] tables");
        }
        self.distinct(tables.iter().map(|scene| &scene.id), "scene");
        let scenes: Vec<_> = tables.iter().map(|scene| self.scene(scene, &cast, &target)).collect();
        let target_speaks = |scene: &Scene| scene.turns.iter().any(|turn| turn.speaker == target.name);
        if !scenes.iter().any(|scene| scene.present.contains(&user.name) && target_speaks(scene)) {
            let cause = format!("{} never hears {} speak, and so has nothing to retell", user.name, target.name);
            self.note(&table.scenes, cause, "put both in a scene's `present`, and give the target a turn there");
        }
        let bystanders = table.bystanders.iter().map(with_wants).collect();
        let history = self.since_version_2(table.history.as_ref(), "history", &table.title);
        Premise { history, user, target, bystanders, scenes }
    }

    fn person(&self, table: &PersonTable) -> Person {
        let person = |name, persona| {
            let persona = self.single_line(persona).trim_end_matches('.').to_owned();
            Person { persona, ..Person::named(self.single_line(name)) }
        };
        let understudies = table
            .understudies
            .iter()
            .map(|other| person(&other.name, other.persona.as_ref().unwrap_or(&table.persona)));
        Person { understudies: understudies.collect(), ..person(&table.name, &table.persona) }
    }

    fn scene(&self, table: &SceneTable, cast: &[&Text], target: &Person) -> Scene {
        let present: Vec<_> = table.present.get_ref().iter().collect();
        if present.is_empty() {
            self.note(&table.present, "nobody is present in this scene", "list its people in `present`");
        }
        self.distinct(present.iter().copied(), "name");
        // Of two people with one name, one is meant to have another, which a scene may well use.
        let strangers = if cast.iter().all_unique() {
            present.iter().filter(|name| self.position(name, cast, "in the cast").is_none()).count()
        } else {
            present.len()
        };
        // A misspelt name in `present` would make each of that person's turns and cues a mistake too.
        let check_presence = |name: &Text| {
            if strangers == 0 && !present.is_empty() {
                self.position(name, &present, "present in this scene").is_some()
            } else {
                false
            }
        };
        let speakers =
            table.turns.as_ref().map_or_else(|| present.repeat(DEFAULT_ROUNDS), |turns| turns.iter().collect());
        let absent_speakers = speakers.iter().filter(|name| !check_presence(name)).count();
        let mut turns: Vec<_> =
            speakers.iter().map(|name| Turn { speaker: self.single_line(name), cue: None }).collect();

        for (name, cues) in table.cues.iter().filter(|(name, _)| check_presence(name) && absent_speakers == 0) {
            let speaker = self.single_line(name);
            if speaker == target.name {
                let help = format!("move them to `cues.{}` of each [[motives]] table", table.id);
                self.note(name, "the target's cues differ by motive, so they cannot be in a scene", help);
                continue;
            }
            let cues = self.cues(name, cues, &speaker, &turns);
            for (turn, cue) in turns.iter_mut().filter(|turn| turn.speaker == speaker).zip(cues) {
                turn.cue = Some(cue);
            }
        }
        let present = present.iter().map(|name| self.single_line(name)).collect();
        let stakes = self.since_version_2(table.stakes.as_ref(), "stakes", &table.id);
        Scene { setting: self.single_line(&table.setting), stakes, present, turns }
    }

    fn secret(&self, table: &MotiveTable, scenes: &[SceneTable], premise: &Premise) -> Secret {
        let ids: Vec<_> = scenes.iter().map(|scene| &scene.id).collect();
        let mut cues = vec![Vec::new(); scenes.len()];
        for (id, texts) in &table.cues {
            let Some(scene) = self.position(id, &ids, "a scene's id") else { continue };
            let turns = &premise.scenes[scene].turns;
            // The target's turns cannot be counted while one of the speakers is a mistake.
            if turns.iter().all(|turn| premise.scenes[scene].present.contains(&turn.speaker)) {
                cues[scene] = self.cues(id, texts, &premise.target.name, turns);
            }
        }
        let giveaways = table.giveaways.iter().map(|words| self.single_line(words)).collect();
        let wants = self.wants(table.wants.as_ref(), &table.id);
        Secret { background: self.single_line(&table.background), wants, giveaways, cues }
    }

    fn wants(&self, text: Option<&Text>, neighbour: &Text) -> Option<String> {
        self.since_version_2(text, "wants", neighbour).map(|wants| wants.trim_end_matches('.').into())
    }

    /// Reads a key that version 1 may leave out. Its absence is reported at `neighbour`, a key of the same table.
    fn since_version_2(&self, text: Option<&Text>, key: &str, neighbour: &Text) -> Option<String> {
        if text.is_none() && self.version >= 2 {
            self.note(
                neighbour,
                format!("`{key}` is missing here"),
                "add it; `hearsay scenarios new` writes an example",
            );
        }
        text.map(|text| self.single_line(text))
    }

    /// Validates one speaker's cues for a scene. There may not be more cues than the speaker has turns.
    fn cues(&self, key: &Text, cues: &[Text], speaker: &str, turns: &[Turn]) -> Vec<String> {
        let turn_count = turns.iter().filter(|turn| turn.speaker == speaker).count();
        if cues.len() > turn_count {
            let cause = format!("{speaker} has more cues ({}) than turns ({turn_count}) in this scene", cues.len());
            self.note(key, cause, "remove a cue, or add to the scene's `turns`");
        }
        cues.iter().map(|cue| self.single_line(cue)).collect()
    }

    /// Finds `name` in `among`. If it is missing, the error says that it is not `what`.
    fn position(&self, name: &Text, among: &[&Text], what: &str) -> Option<usize> {
        let position = among.iter().position(|known| *known == name);
        if position.is_none() && self.has_room() {
            let known: Vec<_> = among.iter().map(|known| known.get_ref().as_str()).collect();
            let help = format!("{}Choose from {}", did_you_mean(name.get_ref(), known.clone()), known.join(", "));
            self.note(name, format!("`{name}` is not {what}"), help);
        }
        position
    }

    /// Collapses whitespace, because prompts and transcripts have one item on each line. The text may not be empty.
    fn single_line(&self, text: &Text) -> String {
        let line = text.get_ref().split_whitespace().join(" ");
        if line.is_empty() {
            self.note(text, "this text is empty", "fill it in");
        }
        line
    }

    /// Allows only characters that are easy to type, because a motive's id becomes part of an episode's id.
    fn id(&self, text: &Text) -> String {
        let id = self.single_line(text);
        if id != *text.get_ref() || !id.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)) {
            self.note(text, format!("`{text}` cannot be an id"), "use letters, digits, - and _");
        }
        id
    }

    fn distinct<'t>(&self, items: impl IntoIterator<Item = &'t Text>, what: &str) {
        if self.has_room() {
            self.errors.borrow_mut().extend(self.file.distinct(items, what).err());
        }
    }

    fn note<T>(&self, at: &Spanned<T>, cause: impl Display, help: impl Display) {
        if self.has_room() {
            self.errors.borrow_mut().push(self.file.error_at(at.span(), cause).help(help));
        }
    }

    fn has_room(&self) -> bool {
        self.errors.borrow().len() <= MAX_ERRORS
    }
}
