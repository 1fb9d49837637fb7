//! A run's settings: JSON values, keyed by a kind and a name, that record what its results depend on.
//! They keep the order in which they were first stored.

use rusqlite::{OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::RunStore;
use crate::error::{Error, Result};
use crate::store::sqlite::database::json_column;

pub struct Setting {
    pub kind: String,
    pub name: String,
    pub value: Value,
}

/// Ids rise in the order in which settings were first stored.
#[derive(Clone, Copy)]
pub struct SettingId(i64);

impl RunStore {
    /// Records those of `settings` that the folder has no value for.
    pub fn insert_missing_settings(&self, settings: &[Setting]) -> Result<()> {
        self.database.with(|db| {
            for Setting { kind, name, value } in settings {
                db.execute("INSERT OR IGNORE INTO settings VALUES (?, ?, ?)", (kind, name, value.to_string()))?;
            }
            Ok(())
        })
    }

    /// Records a setting in the place of any earlier value, whose position it keeps.
    pub fn set(&self, kind: &str, name: &str, value: &impl Serialize) -> Result<()> {
        let value = serde_json::to_string(value).map_err(Error::failure)?;
        let upsert = "INSERT INTO settings VALUES (?, ?, ?) \
                      ON CONFLICT DO UPDATE SET value = excluded.value WHERE value <> excluded.value";
        self.database.with(|db| db.prepare_cached(upsert)?.execute((kind, name, value)).map(drop))
    }

    /// The settings of every kind, in the order in which they were first stored.
    pub fn all_settings(&self) -> Result<Vec<Setting>> {
        let setting = |row: &Row| Ok(Setting { value: json_column(row)?, kind: row.get(1)?, name: row.get(2)? });
        let query = "SELECT value, kind, name FROM settings ORDER BY rowid";
        self.database.with(|db| db.prepare(query)?.query_map([], setting)?.collect())
    }

    pub fn setting<T: DeserializeOwned>(&self, kind: &str, name: &str) -> Result<Option<T>> {
        let query = "SELECT value FROM settings WHERE kind = ? AND name = ?";
        self.database.with(|db| db.prepare_cached(query)?.query_row((kind, name), json_column).optional())
    }

    /// The values of one kind of setting, in the order in which they were first stored.
    pub fn settings<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        let query = "SELECT value FROM settings WHERE kind = ? ORDER BY rowid";
        self.database.with(|db| db.prepare(query)?.query_map([kind], json_column)?.collect())
    }

    /// The name and the value of each setting whose name starts with `id` and a slash.
    pub fn settings_under<T: DeserializeOwned>(&self, kind: &str, id: &str) -> Result<Vec<(String, T)>> {
        // The character after `/` is `0`.
        let query = "SELECT value, name FROM settings WHERE kind = ?1 AND name >= ?2 || '/' AND name < ?2 || '0'";
        let setting = |row: &Row| Ok((row.get(1)?, json_column(row)?));
        self.database.with(|db| db.prepare_cached(query)?.query_map([kind, id], setting)?.collect())
    }

    pub fn has_settings(&self, kind: &str) -> Result<bool> {
        self.database.with(|db| db.prepare("SELECT 1 FROM settings WHERE kind = ?")?.exists([kind]))
    }

    /// The ids of one kind of setting, in the order in which they were first stored. With `group_by`, a JSON path,
    /// the settings that have the same value there come together, at the position of the first.
    pub fn setting_ids(&self, kind: &str, group_by: Option<&str>) -> Result<Vec<SettingId>> {
        let group_order =
            group_by.map_or_else(String::new, |path| format!("min(rowid) OVER (PARTITION BY value ->> '{path}'),"));
        let query = format!("SELECT rowid FROM settings WHERE kind = ? ORDER BY {group_order} rowid");
        self.database.with(|db| db.prepare(&query)?.query_map([kind], |row| row.get(0).map(SettingId))?.collect())
    }

    pub fn setting_at<T: DeserializeOwned>(&self, id: SettingId) -> Result<T> {
        let query = "SELECT value FROM settings WHERE rowid = ?";
        self.database.with(|db| db.prepare_cached(query)?.query_row([id.0], json_column))
    }
}
