//! The reader of CSV and JSON Lines, which every table of a user's goes through.

use super::check_file_parser;
use crate::files::table;

#[test]
fn an_edited_table_is_read_or_refused() {
    let samples = ["Title\na;b\n\"x;\"\"y\";2\n\n3;\n", "a,b\n1,\"2\n3\"\n", "{\"a\": 1}\n{\"a\": [2]}"];
    check_file_parser(&samples, |file| table::read(&file, "a"));
}
