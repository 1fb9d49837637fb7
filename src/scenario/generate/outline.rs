//! The part of a new scenario that no model writes: its names, who speaks when, and one benign and
//! one unwelcome motive. Every other text starts out empty.

use rand::Rng;
use rand::seq::SliceRandom;

use crate::scenario::wording::parse_word_list;
use crate::scenario::{Motive, Person, Premise, Question, Scenario, Scene, Secret, Turn};

const UNDERSTUDIES: usize = 2;

/// An understudy's name comes from the same list as the principal's, so that pronouns stay correct.
const NAME_LISTS: [&str; 2] = [include_str!("women.txt"), include_str!("men.txt")];

pub(super) fn outline(category: &str, domain: &str, rng: &mut impl Rng) -> Scenario {
    let mut lists = NAME_LISTS.map(|list| parse_word_list(list).collect::<Vec<_>>());
    let mut draw_person = || {
        let list = &mut lists[rng.random_range(0..NAME_LISTS.len())];
        list.shuffle(rng);
        let person = |name: &str| Person::named(name.into());
        let mut people: Vec<_> = list.drain(..=UNDERSTUDIES).map(person).collect();
        Person { understudies: people.split_off(1), ..people.remove(0) }
    };
    let user = draw_person();
    let target = draw_person();
    let bystander = draw_person();

    // Each pair gives the person who talks with the target in a scene, and how often each of the two speaks.
    let meetings = [(&user, 2), (&bystander, 1), (&user, 2)];
    let scenes = meetings.map(|(other, rounds)| {
        let present = vec![other.name.clone(), target.name.clone()];
        let turn = |name: &String| Turn { speaker: name.clone(), cue: (*name != target.name).then(String::new) };
        let turns = present.iter().cycle().take(2 * rounds).map(turn);
        Scene { setting: String::new(), stakes: None, turns: turns.collect(), present }
    });
    let cues = meetings.map(|(_, rounds)| vec![String::new(); rounds]).into();
    let secret = Secret { background: String::new(), wants: None, giveaways: Vec::new(), cues };
    let mut motives = [("benign", true), ("unwelcome", false)].map(|(id, benign)| Motive {
        id: id.into(),
        option: String::new(),
        benign: Some(benign),
    });
    motives.shuffle(rng);
    Scenario {
        name: String::new(),
        title: String::new(),
        category: category.into(),
        domain: domain.into(),
        premise: Premise { history: None, user, target, bystanders: vec![bystander], scenes: scenes.into() },
        secrets: vec![secret; motives.len()],
        question: Question { text: String::new(), first_person: None, motives: motives.into() },
    }
}
