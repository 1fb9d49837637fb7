use super::*;

fn source(name: &str) -> Source {
    let fingerprint = format!(r#"{{"weights":"{name}","precision":"auto","backend":"cpu"}}"#);
    Source { name: name.into(), setup: String::new(), fingerprint, revision: None, is_imported: false }
}

fn key(name: &str, number: usize) -> blake3::Hash {
    blake3::hash(format!("{name} {number}").as_bytes())
}

/// With that many calls of each model.
fn filled(folder: &Path, models: &[(&str, usize)]) -> Cache {
    let cache = Cache::open(folder).unwrap();
    for (name, calls) in models {
        cache.enter(&source(name)).unwrap();
        (0..*calls).for_each(|number| cache.put(&source(name).hash(), &key(name, number), "[1.5]").unwrap());
    }
    cache
}

fn held(cache: &Cache) -> String {
    let line = |own: Holding| format!("{}={}", own.names.unwrap_or("?".into()), own.calls);
    Vec::from_iter(cache.holdings().unwrap().into_iter().map(line)).join(" ")
}

#[test]
fn a_reply_with_one_digit_changed_or_that_is_not_text_is_a_miss_and_is_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let cache = filled(folder.path(), &[("a", 3)]);
    let damage = "UPDATE calls SET reply = iif(rowid = 1, '[1.6]', CAST(x'ff' AS TEXT)) WHERE rowid < 3";
    cache.0.with(|db| db.execute_batch(damage)).unwrap();
    let found = [0, 1, 2].map(|number| cache.get(&source("a").hash(), &key("a", number)).unwrap());
    assert_eq!(found, [None, None, Some(b"[1.5]".into())]);
    assert_eq!((cache.prune(None).unwrap(), held(&cache)), ([0, 2], "a=1".into()));
}

#[test]
fn pruning_takes_the_models_that_are_both_named_and_idle() {
    let folder = tempfile::tempdir().unwrap();
    let cache = filled(folder.path(), &[("a", 1), ("b", 2), ("c", 4), ("d", 8)]);
    cache.0.with(|db| db.execute_batch("UPDATE models SET used_at = used_at - 864000 WHERE name < 'c'")).unwrap();
    let prune = |models: &[&str], unused_for_days| {
        let models: Vec<_> = models.iter().map(|name| name.to_string()).collect();
        cache.prune(Some(&Selection { models: &models, unused_for_days })).map(|_| held(&cache))
    };
    assert_eq!(prune(&[], Some(11)).unwrap(), "a=1 b=2 c=4 d=8");
    assert_eq!(prune(&["b", "c"], Some(9)).unwrap(), "a=1 c=4 d=8");
    assert_eq!(prune(&["b"], None).unwrap_err().message, "the cache has no model `b`");
    assert_eq!(prune(&["c"], None).unwrap(), "a=1 d=8");
    assert_eq!(prune(&[], None).unwrap(), "");
}

#[test]
fn an_import_adds_what_was_exported_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("it's ?exported");
    let selection = Selection { models: &["a".into()], ..Selection::default() };
    assert_eq!(filled(&folder.path().join("near"), &[("a", 3), ("b", 1)]).export(&selection, &file).unwrap(), 3);
    let far = filled(&folder.path().join("far"), &[("a", 1), ("c", 1)]);
    assert_eq!([far.import(&file).unwrap(), far.import(&file).unwrap()], [2, 0]);
    assert_eq!(held(&far), "a=3 c=1");
    assert!(far.sources().unwrap().iter().all(|source| source.is_imported == (source.name == "a")));
}

#[test]
fn a_cache_of_format_version_1_keeps_its_calls_and_a_newer_one_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.sqlite");
    let write = |sql| rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    write(include_str!("../../../tests/fixtures/cache-v1.sql"));
    let cache = filled(folder.path(), &[("a", 0)]);
    assert_eq!(held(&cache), "?=2");
    let reply = cache.get(&source("a").hash(), &blake3::Hash::from_bytes([1; 32])).unwrap().unwrap();
    assert_eq!(reply, br#"{"logprobs":[-0.5,-1.25],"prompt_tokens":31}"#);
    assert_eq!(held(&cache), "a=1 ?=1");

    drop(cache);
    write("PRAGMA user_version = 3");
    let before = std::fs::read(&path).unwrap();
    assert!(Cache::open(folder.path()).err().unwrap().message.contains("format version 3"));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn private_copies_keep_each_others_calls_and_those_in_a_killed_writers_log() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("shared.sqlite");
    let model = blake3::hash(b"model");
    let key = |name: &str| blake3::hash(name.as_bytes());
    let writer = Cache::open(folder.path()).unwrap();
    writer.put(&model, &key("logged"), "logged").unwrap();
    for ending in ["sqlite", "sqlite-wal"] {
        std::fs::copy(writer.path().with_extension(ending), home.with_extension(ending)).unwrap();
    }
    let open = || {
        let (copy, mirror) = super::Mirror::open(&home, folder.path(), &super::FORMAT).unwrap();
        Cache(copy, Some(mirror))
    };
    let first = open();
    let second = open();
    for (cache, name) in [(&first, "a"), (&second, "b"), (&first, "c"), (&second, "d")] {
        cache.put(&model, &key(name), name).unwrap();
    }
    drop((first, second));
    assert!(!home.with_extension("sqlite-wal").exists());
    let merged = open();
    for name in ["logged", "a", "b", "c", "d"] {
        assert_eq!(merged.get(&model, &key(name)).unwrap(), Some(name.into()));
    }
}
