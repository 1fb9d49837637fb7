//! Tests of which calls `Cached` computes, and which it serves from the cache.

use std::cell::Cell;
use std::task::Poll;

use futures::executor::block_on;
use futures::future::{join_all, poll_fn};

use super::*;
use crate::llm::Finish;
use crate::store::cache::GET_CALL;

/// Replies with the number of its call, after letting other calls start. Fails on "fail".
#[derive(Default)]
struct Counter(Cell<usize>);

impl Llm for Counter {
    fn generate(&self, prompt: Prompt, _: Sampling) -> Reply<'_, Generation> {
        Box::pin(async move {
            let text = self.0.replace(self.0.get() + 1).to_string();
            let mut waited = false;
            poll_fn(|context| {
                context.waker().wake_by_ref();
                if std::mem::replace(&mut waited, true) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            let reply = Generation { text, prompt_tokens: 1, completion_tokens: 1, finish: Finish::Stop };
            if prompt.messages[0].content == "fail" { Err(Error::call("as asked")) } else { Ok(reply) }
        })
    }

    fn score(&self, _: Prompt, _: Vec<String>) -> Reply<'_, Scores> {
        unimplemented!("all kinds of call take one path")
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        unimplemented!("all kinds of call take one path")
    }
}

/// Opens the cache anew, makes the calls together, and returns their texts and their counts.
fn ask(folder: &std::path::Path, model: &str, calls: &[(&str, u64)]) -> (Vec<Option<String>>, CallCounts) {
    let model_cache = ModelCache {
        cache: Rc::new(Cache::open(folder).unwrap()),
        model: blake3::hash(model.as_bytes()),
        former_hashes: Vec::from_iter(model.strip_prefix("formerly ").map(|former| blake3::hash(former.as_bytes()))),
        run: None,
        is_deterministic: true,
        needs_logprobs: false,
    };
    let llm = Cached::new(Counter::default(), Some(model_cache), CallCounter::default());
    let call = |(text, seed): &(&str, u64)| {
        llm.generate(Prompt::of_user(text), Sampling { seed: *seed, ..Sampling::greedy(1) })
    };
    let texts = block_on(join_all(calls.iter().map(call))).into_iter().map(|reply| Some(reply.ok()?.text)).collect();
    (texts, llm.calls.read())
}

#[test]
fn a_call_is_computed_once_for_its_model_prompt_and_settings() {
    let folder = tempfile::tempdir().unwrap();
    let calls = [("a", 1), ("a", 1), ("a", 2), ("b", 1)];
    let texts = ["0", "0", "1", "2"].map(|text| Some(text.to_owned())).to_vec();
    let first_time = CallCounts { computed: 3, cached: 1, failed: 0 };
    let all_cached = CallCounts { computed: 0, cached: 4, failed: 0 };
    assert_eq!(ask(folder.path(), "model", &calls), (texts.clone(), first_time));
    assert_eq!(ask(folder.path(), "model", &calls), (texts, all_cached));
    assert_eq!(ask(folder.path(), "formerly model", &calls).1, all_cached);
    assert_eq!(ask(folder.path(), "other model", &calls).1, first_time);
}

#[test]
fn a_failure_is_not_stored_and_does_not_strand_those_who_wait_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let all_failed = CallCounts { computed: 0, cached: 0, failed: 2 };
    for _ in 0..2 {
        assert_eq!(ask(folder.path(), "model", &[("fail", 1), ("fail", 1)]), (vec![None, None], all_failed));
    }
}

#[test]
fn with_no_former_hash_a_miss_and_a_hit_cost_one_lookup_each() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Rc::new(Cache::open(folder.path()).unwrap());
    let model = blake3::hash(b"model");
    let model_cache = ModelCache {
        cache: Rc::clone(&cache),
        model,
        former_hashes: cache.former_hashes(&model).unwrap(),
        run: None,
        is_deterministic: true,
        needs_logprobs: false,
    };
    let llm = Cached::new(Counter::default(), Some(model_cache), CallCounter::default());
    for calls in 1..=2 {
        block_on(llm.generate(Prompt::of_user("a"), Sampling::greedy(1))).unwrap();
        let lookups =
            cache.database.with(|db| Ok(db.prepare_cached(GET_CALL)?.get_status(rusqlite::StatementStatus::Run)));
        assert_eq!(lookups.unwrap(), calls);
    }
}
