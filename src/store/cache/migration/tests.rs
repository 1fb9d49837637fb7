//! Tests of the upgrade on a cache that format 2 really wrote. Every expected key is read from that file.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::store::cache::tests::listing;
use crate::store::cache::{Cache, Selection};

const FORMAT_2: &str = include_str!("../../../../tests/fixtures/cache-v2.sql");

/// The model `random` has two calls on the scalar kernels and one on AVX2, and the endpoint `remote` has one.
const ALL_CALLS: &str = "random=3 remote=1";

/// Writes the fixture into `folder`, runs `changes` on it, and returns its path.
fn format_2_file(folder: &Path, changes: &str) -> PathBuf {
    std::fs::create_dir_all(folder).unwrap();
    let path = folder.join("calls.sqlite");
    Connection::open(&path).unwrap().execute_batch(&format!("{FORMAT_2} {changes}")).unwrap();
    path
}

/// Counts the fixture's calls that a lookup would find: their key gives their reply, and a model lists their hash.
fn hits(cache: &Cache) -> usize {
    let mut hashes = Vec::new();
    for model in cache.models().unwrap() {
        hashes.push(model.hash());
        hashes.extend(cache.former_hashes(&model.hash()).unwrap());
    }
    let fixture = Connection::open_in_memory().unwrap();
    fixture.execute_batch(FORMAT_2).unwrap();
    let mut calls = fixture.prepare("SELECT key, reply, model FROM calls").unwrap();
    let is_hit = |(key, reply, model): &([u8; 32], String, [u8; 32])| {
        hashes.contains(&(*model).into()) && cache.get(&(*key).into()).unwrap().as_deref() == Some(reply.as_bytes())
    };
    calls.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).filter(is_hit).count()
}

fn former_hash_count(cache: &Cache) -> i64 {
    cache.database.with(|db| db.query_row("SELECT count(*) FROM former_hashes", [], |row| row.get(0))).unwrap()
}

#[track_caller]
fn assert_has_all_calls(cache: &Cache) {
    assert_eq!(listing(cache), ALL_CALLS);
    assert_eq!(hits(cache), 4);
    assert_eq!(former_hash_count(cache), 2);
}

#[test]
fn the_calls_of_two_instruction_sets_become_one_models() {
    let folder = tempfile::tempdir().unwrap();
    format_2_file(folder.path(), "UPDATE models SET used_at = used_at + 1 WHERE fingerprint LIKE '%avx2%'");
    let cache = Cache::open(folder.path()).unwrap();
    assert_has_all_calls(&cache);
    let models = cache.models().unwrap();
    let [random, remote] = &models[..] else { panic!("there are {} models", models.len()) };
    assert!(random.fingerprint.ends_with(r#""precision":"auto","backend":"cpu","numerics":1}"#));
    assert_eq!(random.kernels.as_deref(), Some("cpu/avx2"));
    assert!(remote.hash().to_hex().starts_with("a3de402b91c2c1a0"));
}

#[test]
fn an_upgraded_cache_has_the_columns_of_a_new_one() {
    let folder = tempfile::tempdir().unwrap();
    format_2_file(&folder.path().join("old"), "");
    let columns = |name| -> Vec<String> {
        let query = "SELECT json_array(tables.name, cid, columns.name, columns.type, `notnull`, pk) \
                     FROM sqlite_schema tables, pragma_table_info(tables.name) columns ORDER BY 1";
        let cache = Cache::open(&folder.path().join(name)).unwrap();
        cache.database.with(|db| db.prepare(query)?.query_map([], |row| row.get(0))?.collect()).unwrap()
    };
    assert_eq!(columns("old"), columns("new"));
}

#[test]
fn a_gpu_keeps_its_hash_and_an_instruction_set_with_no_calls_leaves_none() {
    let folder = tempfile::tempdir().unwrap();
    let changes = "DELETE FROM calls WHERE model IN (SELECT hash FROM models WHERE fingerprint LIKE '%avx2%'); \
                   UPDATE models SET name = 'gpu', fingerprint = replace(fingerprint, 'cpu/scalar', 'candle/cuda') \
                   WHERE fingerprint LIKE '%scalar%'";
    format_2_file(folder.path(), changes);
    let cache = Cache::open(folder.path()).unwrap();
    assert_eq!(listing(&cache), "gpu=2 remote=1");
    assert_eq!(former_hash_count(&cache), 0);
}

#[test]
fn a_model_that_was_imported_for_one_instruction_set_stays_imported() {
    let folder = tempfile::tempdir().unwrap();
    let changes = "UPDATE models SET is_imported = true, revision = 'path:there', used_at = 0 \
                   WHERE fingerprint LIKE '%avx2%'";
    format_2_file(folder.path(), changes);
    let models = Cache::open(folder.path()).unwrap().models().unwrap();
    let random = models.iter().find(|model| model.name == "random").unwrap();
    assert!(random.is_imported);
    assert_eq!(random.revision.as_deref(), Some("path:there"));
}

#[test]
fn export_import_and_prune_take_a_models_former_calls_along() {
    let folder = tempfile::tempdir().unwrap();
    let old_export = format_2_file(&folder.path().join("old"), "");
    let before = std::fs::read(&old_export).unwrap();
    let first = Cache::open(&folder.path().join("first")).unwrap();
    assert_eq!(first.import(&old_export).unwrap(), 4);
    assert_eq!(first.import(&old_export).unwrap(), 0);
    assert_has_all_calls(&first);
    assert_eq!(std::fs::read(&old_export).unwrap(), before);

    let random = Selection { models: &["random".into()], ..Selection::default() };
    let new_export = folder.path().join("exported");
    assert_eq!(first.export(&random, &new_export).unwrap(), 3);
    let second = Cache::open(&folder.path().join("second")).unwrap();
    assert_eq!(second.import(&new_export).unwrap(), 3);
    assert_eq!(hits(&second), 3);

    first.prune(None).unwrap();
    assert_has_all_calls(&first);
    assert_eq!(first.prune(Some(&random)).unwrap().selected, 3);
    assert_eq!(listing(&first), "remote=1");
    assert_eq!(former_hash_count(&first), 0);
}

#[test]
fn an_upgrade_that_fails_leaves_the_file_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let fail = "CREATE TRIGGER fail BEFORE DELETE ON models WHEN old.fingerprint LIKE '%scalar%' \
                BEGIN SELECT raise(FAIL, 'as asked'); END";
    let path = format_2_file(folder.path(), fail);
    let before = std::fs::read(&path).unwrap();
    assert!(Cache::open(folder.path()).err().unwrap().message.contains("as asked"));
    assert_eq!(std::fs::read(&path).unwrap(), before);
}

#[test]
fn connections_that_open_the_cache_at_the_same_moment_upgrade_it_once() {
    const OPENERS: usize = 6;
    for journal_mode in ["WAL", "DELETE"] {
        let folder = tempfile::tempdir().unwrap();
        format_2_file(folder.path(), &format!("PRAGMA journal_mode = {journal_mode}"));
        let barrier = std::sync::Barrier::new(OPENERS);
        std::thread::scope(|scope| {
            for _ in 0..OPENERS {
                scope.spawn(|| {
                    barrier.wait();
                    assert_has_all_calls(&Cache::open(folder.path()).unwrap());
                });
            }
        });
    }
}

#[test]
fn private_copies_upgrade_a_shared_cache_and_keep_what_they_prune_removed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("calls.sqlite");
    let open = || Cache::mirrored(&path, folder.path()).unwrap();

    // An earlier release stores the file after this copy was opened.
    let early = open();
    format_2_file(folder.path(), "");
    early.put(&blake3::hash(b"model"), &blake3::hash(b"key"), "[1.5]").unwrap();
    assert_eq!(hits(&early), 4);
    drop(early);
    assert_eq!(hits(&open()), 4);

    std::fs::remove_file(&path).unwrap();
    format_2_file(folder.path(), "");
    let first = open();
    assert_has_all_calls(&first);
    first.prune(Some(&Selection { models: &["random".into()], ..Selection::default() })).unwrap();
    let stored = open();
    assert_eq!(listing(&stored), "remote=1");
    assert_eq!(stored.models().unwrap().len(), 1);
    assert_eq!(former_hash_count(&stored), 0);
}
