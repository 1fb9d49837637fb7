//! Tests of the cache's file: damage, pruning, export and import, and saving to a shared folder.

use super::*;

fn entry(name: &str) -> ModelEntry {
    let fingerprint = format!(r#"{{"weights":"{name}","precision":"auto","backend":"cpu"}}"#);
    ModelEntry {
        name: name.into(),
        setup: String::new(),
        fingerprint,
        revision: None,
        is_imported: false,
        kernels: None,
    }
}

fn key(name: &str, number: usize) -> blake3::Hash {
    blake3::hash(format!("{name} {number}").as_bytes())
}

/// Opens a cache, and stores the given number of calls for each model.
fn filled(folder: &Path, models: &[(&str, usize)]) -> Cache {
    let cache = Cache::open(folder).unwrap();
    for (name, calls) in models {
        cache.record_use(&entry(name)).unwrap();
        for number in 0..*calls {
            cache.put(&entry(name).hash(), &key(name, number), "[1.5]").unwrap();
        }
    }
    cache
}

/// Lists each model's names and its number of calls.
pub(super) fn listing(cache: &Cache) -> String {
    let line = |usage: ModelUsage| format!("{}={}", usage.names.unwrap_or("?".into()), usage.calls);
    Vec::from_iter(cache.usage_by_model().unwrap().into_iter().map(line)).join(" ")
}

#[test]
fn a_reply_with_one_digit_changed_or_that_is_not_text_is_a_miss_and_is_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let cache = filled(folder.path(), &[("a", 3)]);
    let damage = "UPDATE calls SET reply = iif(rowid = 1, '[1.6]', CAST(x'ff' AS TEXT)) WHERE rowid < 3";
    cache.database.with(|db| db.execute_batch(damage)).unwrap();
    let found = [0, 1, 2].map(|number| cache.get(&key("a", number)).unwrap());
    assert_eq!(found, [None, None, Some(b"[1.5]".into())]);
    assert_eq!(cache.prune(None).unwrap(), Pruned { selected: 0, damaged: 2 });
    assert_eq!(listing(&cache), "a=1");
}

#[test]
fn pruning_takes_the_models_that_are_both_named_and_idle() {
    let folder = tempfile::tempdir().unwrap();
    let cache = filled(folder.path(), &[("a", 1), ("b", 2), ("c", 4), ("d", 8)]);
    cache
        .database
        .with(|db| db.execute_batch("UPDATE models SET used_at = used_at - 864000 WHERE name < 'c'"))
        .unwrap();
    let prune = |models: &[&str], unused_for_days| {
        let models: Vec<_> = models.iter().map(|name| name.to_string()).collect();
        cache.prune(Some(&Selection { models: &models, unused_for_days })).map(|_| listing(&cache))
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
    assert_eq!(filled(&folder.path().join("exporter"), &[("a", 3), ("b", 1)]).export(&selection, &file).unwrap(), 3);
    let importer = filled(&folder.path().join("importer"), &[("a", 1), ("c", 1)]);
    assert_eq!(importer.import(&file).unwrap(), 2);
    assert_eq!(importer.import(&file).unwrap(), 0);
    assert_eq!(listing(&importer), "a=3 c=1");
    assert!(importer.models().unwrap().iter().all(|model| model.is_imported == (model.name == "a")));
}

#[test]
fn an_import_repairs_damaged_calls_and_brings_in_none() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("exported");
    let model = entry("a").hash();
    let damage = |cache: &Cache, number| {
        let update = "UPDATE calls SET reply = '[1.6]' WHERE key = ?";
        cache.database.with(|db| db.execute(update, [key("a", number).as_bytes()])).unwrap();
    };
    let exporter = filled(&folder.path().join("exporter"), &[("a", 4)]);
    damage(&exporter, 1);
    damage(&exporter, 3);
    exporter.export(&Selection::default(), &file).unwrap();
    let importer = filled(&folder.path().join("importer"), &[("a", 2)]);
    damage(&importer, 0);
    importer.put(&model, &key("a", 2), "[2.5]").unwrap();

    assert_eq!(importer.import(&file).unwrap(), 1);
    let replies = [0, 1, 2].map(|number| importer.get(&key("a", number)).unwrap().unwrap());
    assert_eq!(replies, [b"[1.5]", b"[1.5]", b"[2.5]"]);
    assert_eq!(listing(&importer), "a=3");
}

#[test]
fn a_cache_that_is_too_old_or_too_new_is_refused_and_left_unchanged() {
    for (version, reason) in [(1, "the oldest that hearsay reads is 2"), (99, "this hearsay reads up to")] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("calls.sqlite");
        let sql = format!(
            "PRAGMA application_id = {}; PRAGMA user_version = {version}; CREATE TABLE calls (key BLOB, reply TEXT)",
            FORMAT.id
        );
        rusqlite::Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
        let before = std::fs::read(&path).unwrap();
        let errors = [
            Cache::open(folder.path()).err(),
            Cache::mirrored(&path, folder.path()).err(),
            Cache::open(&folder.path().join("importer")).unwrap().import(&path).err(),
        ];
        for error in errors {
            let message = error.unwrap().message;
            assert!(message.contains(&format!("format version {version}, and {reason}")), "{message}");
        }
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

#[test]
fn a_call_with_no_checksum_counts_as_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let cache = filled(folder.path(), &[("a", 1)]);
    cache.database.with(|db| db.execute_batch("UPDATE calls SET checksum = NULL")).unwrap();
    assert_eq!(cache.get(&key("a", 0)).unwrap(), None);
    assert_eq!(cache.prune(None).unwrap(), Pruned { selected: 0, damaged: 1 });
}

#[test]
fn private_copies_keep_each_others_calls_and_those_in_a_killed_writers_log() {
    let folder = tempfile::tempdir().unwrap();
    let shared = folder.path().join("shared.sqlite");
    let model = blake3::hash(b"model");
    let key = |name: &str| blake3::hash(name.as_bytes());
    let writer = Cache::open(folder.path()).unwrap();
    writer.put(&model, &key("logged"), "logged").unwrap();
    for extension in ["sqlite", "sqlite-wal"] {
        std::fs::copy(writer.path().with_extension(extension), shared.with_extension(extension)).unwrap();
    }
    let open = || Cache::mirrored(&shared, folder.path()).unwrap();
    let first = open();
    let second = open();
    for (cache, name) in [(&first, "a"), (&second, "b"), (&first, "c"), (&second, "d")] {
        cache.put(&model, &key(name), name).unwrap();
    }
    drop((first, second));
    assert!(!shared.with_extension("sqlite-wal").exists());
    let merged = open();
    for name in ["logged", "a", "b", "c", "d"] {
        assert_eq!(merged.get(&key(name)).unwrap(), Some(name.into()));
    }
}

#[test]
fn private_copies_that_save_at_the_same_moment_drop_no_call() {
    const WRITERS: usize = 6;
    let folder = tempfile::tempdir().unwrap();
    let open = || Cache::mirrored(&folder.path().join("shared.sqlite"), folder.path()).unwrap();
    let barrier = std::sync::Barrier::new(WRITERS);
    let write = |number| {
        let cache = open();
        barrier.wait();
        // The first call is saved at once, and nothing is saved after it.
        cache.put(&entry("a").hash(), &key("a", number), "[1.5]").unwrap();
    };
    std::thread::scope(|scope| {
        for number in 0..WRITERS {
            scope.spawn(move || write(number));
        }
    });
    assert_eq!(listing(&open()), format!("?={WRITERS}"));
}

#[test]
fn a_save_keeps_its_removals_and_an_import_by_another_process() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("exported");
    filled(&folder.path().join("exporter"), &[("a", 3)]).export(&Selection::default(), &file).unwrap();
    drop(filled(folder.path(), &[("a", 2), ("b", 1)]));
    let open = || Cache::mirrored(&folder.path().join("calls.sqlite"), folder.path()).unwrap();

    let running = open();
    open().import(&file).unwrap();
    running.remove(&key("a", 0)).unwrap();
    running.prune(Some(&Selection { models: &["b".into()], ..Selection::default() })).unwrap();
    let stored = open();
    assert_eq!(listing(&stored), "a=2");
    let models = stored.models().unwrap();
    assert!(matches!(&models[..], [only] if only.name == "a" && only.is_imported));
}
