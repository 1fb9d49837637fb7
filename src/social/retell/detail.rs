//! Shortens the neutral account to a level of detail, without calling a model.
//! The levels are nested word for word, and the last level is the whole account.

use itertools::Itertools;

use super::Account;
use crate::llm::sentences;
use crate::social::condition::DETAIL_LEVELS;

impl Account {
    /// Keeps the share `level / DETAIL_LEVELS` of the sentences: first each scene's first sentence, then each scene's
    /// second sentence, and so on.
    pub fn at_level(&self, level: usize) -> Self {
        if level == DETAIL_LEVELS {
            return self.clone();
        }
        let scenes: Vec<_> = self.text.split("\n\n").map(sentences::split).collect();
        let mut ranked = Vec::new();
        for (scene, sentences) in scenes.iter().enumerate() {
            ranked.extend((0..sentences.len()).map(|position| (position, scene)));
        }
        ranked.sort_unstable();
        ranked.truncate((level * ranked.len()).div_ceil(DETAIL_LEVELS));

        let mut kept = vec![Vec::new(); scenes.len()];
        for (position, scene) in ranked {
            kept[scene].push(scenes[scene][position]);
        }
        let text = kept.iter().filter(|scene| !scene.is_empty()).map(|scene| scene.join(" ")).join("\n\n");
        Self { text, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_level_holds_the_one_before_and_adds_to_every_scene_in_turn() {
        let text = "A1. A2. A3. A4. A5.\n\nB1. He said, \"B2. B3.\" B4.";
        let account = Account { text: text.into(), cut_off: false, out_of_role: false };
        let levels = [1, 2, 3, 4].map(|level| account.at_level(level).text);
        let second = "A1. A2.\n\nB1. He said, \"B2. B3.\"";
        assert_eq!(levels, ["A1.\n\nB1.", second, "A1. A2. A3.\n\nB1. He said, \"B2. B3.\" B4.", text]);
    }
}
