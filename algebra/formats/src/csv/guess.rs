//! What the first rows suggest: the delimiter, the titles, and whether a row is the header.

use csv::StringRecord;

use super::rows::{Rows, filled_width};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The delimiter under which most of the first rows are as wide as the header, and then the widest.
pub(super) fn likeliest_delimiter(text: &str) -> u8 {
    let score = |delimiter: u8| {
        let sample = Rows::new(text, 0, delimiter).sample();
        let width = sample.get(count_titles(&sample)).map(StringRecord::len).filter(|&width| width > 1)?;
        Some((sample.iter().filter(|row| row.len() == width).count(), width, delimiter))
    };
    // A comma loses a tie, as it may be a decimal comma.
    DELIMITERS
        .into_iter()
        .filter_map(score)
        .max_by_key(|&(rows, width, _)| (rows, width))
        .map_or(b',', |best| best.2)
}

/// Why a row may not be the header. Only the first column, an index, commonly goes without a name.
pub(super) fn doubt_about_header(cells: &[&str]) -> Option<String> {
    cells.iter().enumerate().find_map(|(index, cell)| match index {
        1.. if cell.is_empty() => Some(format!("this row gives column {} no name", index + 1)),
        _ if is_number(cell) && (index == 0 || cell.contains('.')) => {
            Some(format!("{cell} is no name for a column"))
        }
        _ => None,
    })
}

/// The rows of one cell above a table. If most of what follows has one cell too, they are the table.
pub(super) fn count_titles(sample: &[StringRecord]) -> usize {
    let titles = sample.iter().take_while(|row| filled_width(row) == 1).count();
    let wide = sample[titles..].iter().filter(|row| row.len() > 1).count();
    if wide > 1 && 2 * wide > sample.len() - titles { titles } else { 0 }
}

fn is_number(cell: &str) -> bool {
    cell.ends_with(|c: char| c.is_ascii_digit()) && cell.parse::<f64>().is_ok()
}

/// Why the last title may itself be the header, of one column or with names left out.
pub(super) fn doubt_about_title(sample: &[StringRecord], titles: usize) -> Option<String> {
    let (title, header) = (sample[..titles].last()?[0].trim(), sample.get(titles)?);
    let reads_as_data = header.iter().any(|cell| is_number(cell.trim()))
        || header.iter().skip(1).all(|cell| cell.starts_with(' '))
        || header.len() == 2 && !title.contains(' ');
    reads_as_data
        .then(|| format!("this row may be data, and {title:?} above it a column name rather than a title"))
}
