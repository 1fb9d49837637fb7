//! Tests which replies of the prompted baseline the call cache keeps.

use std::cell::RefCell;
use std::rc::Rc;

use futures::executor::block_on;

use super::*;
use crate::beliefs::baselines::prompted;
use crate::beliefs::input::ForecastInput;
use crate::store::{Cache, Cached, CallCounter, ModelCache};

/// Gives its replies in turn, as an endpoint may give different replies to one prompt.
struct Scripted(RefCell<std::vec::IntoIter<&'static str>>);

impl Llm for Scripted {
    fn generate(&self, _: Prompt, _: Sampling) -> Reply<'_, Generation> {
        Box::pin(async {
            let text = self.0.borrow_mut().next().unwrap().into();
            Ok(Generation { text, prompt_tokens: 1, completion_tokens: 1, finish: Finish::Stop })
        })
    }

    fn score(&self, _: Prompt, _: Vec<String>) -> Reply<'_, Scores> {
        unimplemented!("the baseline only generates")
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        unimplemented!("the baseline only generates")
    }
}

#[test]
fn a_reply_with_no_price_is_asked_for_again_and_one_with_a_price_is_cached() {
    let folder = tempfile::tempdir().unwrap();
    let model_cache = ModelCache {
        needs_logprobs: false,
        cache: Rc::new(Cache::open(folder.path()).unwrap()),
        model: blake3::hash(b"endpoint"),
        former_hashes: Vec::new(),
        run: None,
        is_deterministic: false,
    };
    let replies = vec![" hard to say", " 75", " 0.75", " 0.25"];
    let llm = Cached::new(Scripted(replies.into_iter().into()), Some(model_cache), CallCounter::default());
    let record = Record { history: vec![Point { t: START, p: 0.5 }], ..Record::default() };
    let input = ForecastInput::of(&record, Horizon::Forecast);
    let moves = [(); 4].map(|()| block_on(prompted(&llm, &input)).unwrap());
    assert_eq!(moves, [None, None, Some(0.25), Some(0.25)]);
}
