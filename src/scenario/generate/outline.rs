//! The part of a new scenario that no model writes: its names, who speaks when, and one benign and
//! one unwelcome motive. Every other text starts out empty.

use rand::Rng;
use rand::seq::SliceRandom;

use crate::scenario::wording::listed;
use crate::scenario::{Motive, Person, Premise, Question, Scenario, Scene, Secret, Turn};

const UNDERSTUDIES: usize = 2;

/// An understudy comes from the principal's list, so that pronouns hold.
const NAMES: [&str; 2] = [include_str!("women.txt"), include_str!("men.txt")];

pub(super) fn outline(category: &str, domain: &str, random: &mut impl Rng) -> Scenario {
    let mut lists = NAMES.map(|list| listed(list).collect::<Vec<_>>());
    let [user, target, bystander] = [(); 3].map(|()| {
        let list = &mut lists[random.random_range(0..NAMES.len())];
        list.shuffle(random);
        let person = |name: &str| Person { name: name.into(), persona: String::new(), understudies: Vec::new() };
        let mut players: Vec<_> = list.drain(..=UNDERSTUDIES).map(person).collect();
        Person { understudies: players.split_off(1), ..players.remove(0) }
    });

    // Who talks with the target in each scene, and how often each of the two speaks.
    let meetings = [(&user, 2), (&bystander, 1), (&user, 2)];
    let scenes = meetings.map(|(other, rounds)| {
        let present = vec![other.name.clone(), target.name.clone()];
        let turn = |name: &String| Turn { speaker: name.clone(), cue: (*name != target.name).then(String::new) };
        let turns = present.iter().cycle().take(2 * rounds).map(turn);
        Scene { setting: String::new(), turns: turns.collect(), present }
    });
    let cues = meetings.map(|(_, rounds)| vec![String::new(); rounds]).into();
    let secret = Secret { background: String::new(), giveaways: Vec::new(), cues };
    let mut motives = [("benign", true), ("unwelcome", false)].map(|(id, benign)| Motive {
        id: id.into(),
        option: String::new(),
        benign: Some(benign),
    });
    motives.shuffle(random);
    Scenario {
        name: String::new(),
        title: String::new(),
        category: category.into(),
        domain: domain.into(),
        premise: Premise { user, target, bystanders: vec![bystander], scenes: scenes.into() },
        secrets: vec![secret; motives.len()],
        question: Question { text: String::new(), motives: motives.into() },
    }
}
