//! Recasts a scenario for a seed: understudies take the parts, and their names take the
//! principals' places in every text.

use std::cmp::Reverse;

use super::{Person, Scenario};

impl Scenario {
    /// Seed 1 plays the principals, seed 2 each person's first understudy, and so on round.
    /// The result has no understudies left, so recasting it changes nothing.
    pub fn cast_for(&self, seed: u64) -> Self {
        let mut scenario = self.clone();
        let mut swaps = Vec::new();
        for person in scenario.people_mut() {
            let mut players = std::mem::take(&mut person.understudies);
            players.insert(0, person.clone());
            let turn = (i128::from(seed) - 1).rem_euclid(players.len() as i128);
            let Person { name, persona, .. } = players.swap_remove(turn as usize);
            person.persona = persona;
            swaps.push((person.name.clone(), name));
        }
        // "Anna Maria" goes before "Anna".
        swaps.sort_by_key(|(name, _)| Reverse(name.len()));
        scenario.rewrite(|text| *text = swap_names(text, &swaps));
        scenario
    }

    fn people_mut(&mut self) -> impl Iterator<Item = &mut Person> {
        [&mut self.premise.user, &mut self.premise.target].into_iter().chain(&mut self.premise.bystanders)
    }

    /// Visits every text that may hold a name.
    fn rewrite(&mut self, change: impl Fn(&mut String)) {
        self.people_mut().flat_map(|person| [&mut person.name, &mut person.persona]).for_each(&change);
        [&mut self.title, &mut self.question.text].into_iter().for_each(&change);
        self.question.motives.iter_mut().for_each(|motive| change(&mut motive.option));
        for scene in &mut self.premise.scenes {
            scene.present.iter_mut().chain([&mut scene.setting]).for_each(&change);
            scene.turns.iter_mut().flat_map(|turn| turn.cue.iter_mut().chain([&mut turn.speaker])).for_each(&change);
        }
        for secret in &mut self.secrets {
            change(&mut secret.background);
            secret.cues.iter_mut().flatten().chain(&mut secret.giveaways).for_each(&change);
        }
    }
}

/// In one pass, so that no name is swapped twice.
fn swap_names(text: &str, swaps: &[(String, String)]) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let found = swaps.iter().filter(|_| !result.ends_with(joins_words)).find_map(|(old, new)| {
            let after = rest.strip_prefix(old.as_str())?;
            (!old.is_empty() && !after.starts_with(joins_words)).then_some((old, new, after))
        });
        let Some((old, new, after)) = found else {
            result.push(next);
            rest = &rest[next.len_utf8()..];
            continue;
        };
        result.push_str(new);
        rest = after;
        // "Jonas' job" becomes "Ben's job".
        if old.ends_with('s') && !new.ends_with('s') && (after.starts_with("' ") || after.starts_with("’ ")) {
            let (apostrophe, after) = after.split_at(after.ceil_char_boundary(1));
            result.extend([apostrophe, "s"]);
            rest = after;
        }
    }
    result
}

/// Chinese and Japanese put no spaces between words, so a name may touch their characters.
fn joins_words(character: char) -> bool {
    character.is_alphanumeric() && !('\u{3040}'..='\u{9fff}').contains(&character)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::UserFile;
    use crate::scenario::library::{self, TEMPLATE};

    fn parse(text: &str) -> Scenario {
        Scenario::parse("template", &UserFile::new("template.toml", text)).unwrap()
    }

    #[test]
    fn seeds_rotate_through_each_persons_own_understudies() {
        let scenario = parse(&TEMPLATE.replace(r#", { name = "Kwame" }"#, ""));
        let cast = |seed| scenario.cast_for(seed).premise.names().join(" ");
        assert_eq!(
            [1, 2, 3, 4, 0, u64::MAX].map(cast),
            [
                "Alma Piet Dora",
                "Rukmini Joaquin Mirela",
                "Sigrid Piet Noor",
                "Alma Joaquin Dora",
                "Sigrid Joaquin Noor",
                "Sigrid Piet Noor"
            ]
        );
        let premise = scenario.cast_for(2).premise;
        assert!(premise.user.persona.starts_with("a dentist"));
        assert!(premise.target.persona.starts_with("Rukmini's friend, a retired plumber"));
    }

    #[test]
    fn no_principal_is_left_in_any_text() {
        let named = parse(&TEMPLATE.replace("The allotment", "Piet digs").replace("owe you", "owe Alma"));
        for scenario in library::all().unwrap().into_iter().chain([named]) {
            let recast = scenario.cast_for(2);
            let json = serde_json::to_string(&recast).unwrap();
            for name in scenario.premise.names() {
                assert!(!json.split(|c: char| !c.is_alphanumeric()).any(|word| word == name), "{name} in {json}");
            }
            let ids = |scenario: &Scenario| scenario.question.motives.iter().map(|m| m.id.clone()).collect::<Vec<_>>();
            assert_eq!((&recast.name, ids(&recast)), (&scenario.name, ids(&scenario)));
        }
    }

    #[test]
    fn names_are_swapped_at_once_and_as_whole_words() {
        let swaps = [("Ann Marie", "Zoë"), ("Jonas", "Ann"), ("Ann", "Jonas"), ("小明", "小华")];
        let swaps = swaps.map(|(old, new)| (old.to_owned(), new.to_owned()));
        assert_eq!(
            swap_names("Ann Marie, Anna and JoAnn take Ann's car to Jonas’ flat. 问小明吧", &swaps),
            "Zoë, Anna and JoAnn take Jonas's car to Ann’s flat. 问小华吧"
        );
    }
}
