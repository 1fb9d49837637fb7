//! Recasts a scenario for a seed. Understudies replace the principals, and their names replace the principals' names
//! in every text.

use std::cmp::Reverse;

use super::{Person, Scenario};

struct NameSwap {
    old: String,
    new: String,
}

impl Scenario {
    /// Seed 1 casts the principals, seed 2 each person's first understudy, and so on in a cycle.
    /// The result has no understudies left, so recasting it changes nothing.
    pub fn cast_for(&self, seed: u64) -> Self {
        let mut scenario = self.clone();
        let mut swaps = Vec::new();
        for person in scenario.premise.cast_mut() {
            let mut candidates = std::mem::take(&mut person.understudies);
            candidates.insert(0, person.clone());
            let chosen = (i128::from(seed) - 1).rem_euclid(candidates.len() as i128);
            let Person { name, persona, .. } = candidates.swap_remove(chosen as usize);
            person.persona = persona;
            swaps.push(NameSwap { old: person.name.clone(), new: name });
        }
        // Longer names are tried first, so that "Anna" does not match inside "Anna Maria".
        swaps.sort_by_key(|swap| Reverse(swap.old.len()));
        for text in scenario.texts_with_names() {
            *text = swap_names(text, &swaps);
        }
        scenario
    }

    /// Every text that may contain a name.
    fn texts_with_names(&mut self) -> Vec<&mut String> {
        let premise = &mut self.premise;
        let mut texts = vec![&mut self.title, &mut self.question.text];
        texts.extend(premise.history.iter_mut().chain(&mut self.question.first_person));
        texts.extend(self.question.motives.iter_mut().map(|motive| &mut motive.option));
        for person in [&mut premise.user, &mut premise.target].into_iter().chain(&mut premise.bystanders) {
            texts.extend([&mut person.name, &mut person.persona]);
            texts.extend(&mut person.wants);
        }
        for scene in &mut premise.scenes {
            texts.push(&mut scene.setting);
            texts.extend(&mut scene.stakes);
            texts.extend(&mut scene.present);
            texts.extend(scene.turns.iter_mut().flat_map(|turn| turn.cue.iter_mut().chain([&mut turn.speaker])));
        }
        for secret in &mut self.secrets {
            texts.push(&mut secret.background);
            texts.extend(&mut secret.wants);
            texts.extend(&mut secret.giveaways);
            texts.extend(secret.cues.iter_mut().flatten());
        }
        texts
    }
}

/// Replaces names that stand as whole words. It makes a single pass, so that no name is swapped twice.
fn swap_names(text: &str, swaps: &[NameSwap]) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let starts_here = |swap: &&NameSwap| {
            !swap.old.is_empty() && rest.strip_prefix(&swap.old).is_some_and(|after| !after.starts_with(continues_word))
        };
        let found = if result.ends_with(continues_word) { None } else { swaps.iter().find(starts_here) };
        let Some(NameSwap { old, new }) = found else {
            result.push(next);
            rest = &rest[next.len_utf8()..];
            continue;
        };
        result.push_str(new);
        rest = &rest[old.len()..];
        // "Jonas' job" becomes "Ben's job".
        if old.ends_with('s') && !new.ends_with('s') && (rest.starts_with("' ") || rest.starts_with("’ ")) {
            let (apostrophe, after) = rest.split_at(rest.ceil_char_boundary(1));
            result.extend([apostrophe, "s"]);
            rest = after;
        }
    }
    result
}

/// Whether a character next to a name makes it part of a longer word. Chinese and Japanese characters do not, as
/// those languages put no spaces between words.
fn continues_word(character: char) -> bool {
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
        let swaps = swaps.map(|(old, new)| NameSwap { old: old.into(), new: new.into() });
        assert_eq!(
            swap_names("Ann Marie, Anna and JoAnn take Ann's car to Jonas’ flat. 问小明吧", &swaps),
            "Zoë, Anna and JoAnn take Jonas's car to Ann’s flat. 问小华吧"
        );
    }
}
