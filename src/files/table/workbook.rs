//! Reads the visible sheets of an Excel workbook as rows of text, and finds the sheet that holds a table.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::header::{FirstRows, Header, MAX_PREAMBLE};
use super::row::Rows;
use crate::error::{Error, Result};
use crate::files::user_file::{Cells, Sheet, UserFile};

/// Excel allows no more columns than this.
const MAX_COLUMNS: u32 = 16_384;

type Workbook = Xlsx<BufReader<File>>;

pub fn read(path: &Path) -> Result<UserFile> {
    let file = File::open(path).map_err(|error| Error::in_file(path, error))?;
    let unreadable = |error| {
        Error::in_file(path, format!("this is not a workbook that can be read: {error}"))
            .help("save it again as .xlsx, with no password, or as CSV")
    };
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(unreadable)?;
    let mut sheets = Vec::new();
    for calamine::Sheet { name, typ, visible } in workbook.sheets_metadata().to_vec() {
        if typ == SheetType::WorkSheet && visible == SheetVisible::Visible {
            sheets.push(read_sheet(&mut workbook, name).map_err(unreadable)?);
        }
    }
    Ok(UserFile { sheets, ..UserFile::new(path.display().to_string(), "") })
}

/// Reads the one sheet that has the header. The others, such as a page of instructions, are ignored.
pub fn stream<'a>(file: &'a UserFile, needed: &[&str]) -> Result<(Vec<String>, Rows<'a>)> {
    let padded = |(line, cells): &(usize, Cells)| {
        let mut texts = vec![String::new(); cells.last().map_or(0, |(last, _)| last + 1)];
        for (position, text) in cells {
            texts[*position].clone_from(text);
        }
        (*line, texts)
    };
    let first_rows: Vec<FirstRows> =
        file.sheets.iter().map(|sheet| sheet.rows.iter().take(MAX_PREAMBLE + 1).map(padded).collect()).collect();
    let headers = first_rows.iter().map(|rows| Header::find(rows, needed));
    let mut found = file.sheets.iter().zip(headers).filter_map(|(sheet, header)| Some((sheet, header?)));
    let (sheet, header) = found.next().ok_or_else(|| Header::not_found(file, &first_rows, needed[0]))?;
    if let Some((other, _)) = found.next() {
        let cause = format!("the sheets `{}` and `{}` both have the column `{}`", sheet.name, other.name, needed[0]);
        return Err(Error::input(format!("{}: {cause}", file.name)).help("choose one with --sheet"));
    }
    header.rows(file, sheet.rows.iter().cloned().map(Ok))
}

/// Cells are read one by one, since a stray cell far from the rest would make a grid of them all too large.
fn read_sheet(workbook: &mut Workbook, name: String) -> Result<Sheet, XlsxError> {
    let merged = workbook.merge_cells_by_sheet_name(&name)?;
    let mut rows = BTreeMap::<u32, BTreeMap<u32, String>>::new();
    let mut reader = workbook.worksheet_cells_reader(&name)?;
    while let Some(cell) = reader.next_cell_with_formula()? {
        let (row, column) = cell.pos;
        if column >= MAX_COLUMNS {
            return Err(XlsxError::Unexpected("a cell lies beyond the last column"));
        }
        let text = match Data::from(cell.value) {
            // A program that writes formulas does not compute them.
            Data::Empty if cell.formula.is_some() => "#N/A".into(),
            value => cell_text(&value),
        };
        if !text.trim().is_empty() {
            rows.entry(row).or_default().insert(column, text);
        }
    }
    // Only the first cell of a merged range is stored, but its text belongs to each of the range's rows.
    for range in merged.iter().filter(|range| range.start.0 < range.end.0) {
        let (top, column) = range.start;
        let Some(text) = rows.get(&top).and_then(|cells| cells.get(&column)).cloned() else { continue };
        for (_, cells) in rows.range_mut(top..=range.end.0) {
            cells.insert(column, text.clone());
        }
    }
    let numbered = |(row, cells): (u32, BTreeMap<u32, String>)| {
        (row as usize + 1, cells.into_iter().map(|(column, text)| (column as usize, text)).collect())
    };
    Ok(Sheet { name, rows: rows.into_iter().map(numbered).collect() })
}

/// Writes a date or a time as `2031-03-01 09:30`, without the part that the cell does not have.
fn cell_text(value: &Data) -> String {
    let Data::DateTime(moment) = value else { return value.to_string().replace("\r\n", "\n") };
    let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
    let date = format!("{year}-{month:02}-{day:02}");
    let time = format!("{hour:02}:{minute:02}:{second:02}");
    let time = time.strip_suffix(":00").unwrap_or(&time);
    match moment.as_f64() {
        days if days < 1.0 => time.into(),
        days if days.fract() == 0.0 => date,
        _ => format!("{date} {time}"),
    }
}
