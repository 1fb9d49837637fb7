//! Reads the visible sheets of an Excel workbook as rows of text.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{Data, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use crate::error::{Error, Result};
use crate::files::user_file::{Sheet, UserFile};

/// Excel's own limit.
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
            sheets.push(sheet(&mut workbook, name).map_err(unreadable)?);
        }
    }
    Ok(UserFile { sheets, ..UserFile::new(path.display().to_string(), "") })
}

/// Cells are read one by one, since a stray cell far from the rest would make a grid of them all too large.
fn sheet(workbook: &mut Workbook, name: String) -> Result<Sheet, XlsxError> {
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
            value => text(&value),
        };
        if !text.trim().is_empty() {
            rows.entry(row).or_default().insert(column, text);
        }
    }
    // Only the first cell of a merged range is stored, but it speaks for each of the range's rows.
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

fn text(value: &Data) -> String {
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
