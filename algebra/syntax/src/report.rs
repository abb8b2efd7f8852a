//! Errors as users read them: the place, a caret under it, and a suggestion.

use std::fmt::Write;

use axml_xdm::Error;
use unicode_width::UnicodeWidthStr;

/// How many characters of a long line are shown before the caret, and from it on.
const CONTEXT: usize = 60;

/// The line and column of a byte offset, both from one. Columns count characters.
pub fn locate(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let breaks = before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
    (breaks + 1, last_line(before).chars().count() + 1)
}

fn last_line(text: &str) -> &str {
    text.rsplit(['\n', '\r']).next().unwrap_or_default().trim_start_matches('\u{feff}')
}

/// The code and message, the line of the query with a caret under the fault, and any hint.
pub fn render(error: &Error, text: &str) -> String {
    let mut out = error.to_string();
    if let Some(span) = error.span().filter(|span| span.start <= text.len()) {
        let (line, column) = locate(text, span.start);
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let (before, after) = (last_line(before), after.split(['\n', '\r']).next().unwrap_or_default());
        let lead = match before.char_indices().nth_back(CONTEXT) {
            Some((cut, _)) => format!("...{}", printable(&before[cut..])),
            None => printable(before),
        };
        let (after, more) =
            after.char_indices().nth(CONTEXT).map_or((after, ""), |(cut, _)| (&after[..cut], "..."));
        let carets = "^".repeat(printable(&after[..after.floor_char_boundary(span.len())]).width().max(1));
        let (gutter, indent) = (" ".repeat(line.to_string().len()), " ".repeat(lead.width()));
        let shown = printable(after);
        _ = write!(out, "\n{gutter}--> line {line}, column {column}\n{line} | {lead}{shown}{more}");
        _ = write!(out, "\n{gutter} | {indent}{carets}");
    }
    if let Some(hint) = error.hint() {
        _ = write!(out, "\nhint: {hint}");
    }
    out
}

/// Text with nothing in it that moves a terminal's cursor.
fn printable(text: &str) -> String {
    text.replace('\t', "    ").replace(char::is_control, "\u{fffd}")
}

/// The candidate that `word` is most likely a misspelling of. The earlier of two wins a tie.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST: usize = 100;
    let most = (word.len() / 3).clamp(1, 3);
    let near = |candidate: &&str| *candidate != word && candidate.len().abs_diff(word.len()) <= most;
    let scored =
        candidates.into_iter().filter(|_| word.len() <= LONGEST).filter(near).map(|candidate| {
            (strsim::osa_distance(&word.to_lowercase(), &candidate.to_lowercase()), candidate)
        });
    let plausible = scored.filter(|&(distance, _)| distance <= most && distance < word.len());
    plausible.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}
