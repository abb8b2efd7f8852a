//! The project's own files, as first inputs.

use std::fs;
use std::path::Path;

/// The text of each file under a folder of the project whose name has this ending.
pub fn files(folder: &str, ending: &str) -> Vec<String> {
    fn walk(path: &Path, ending: &str, found: &mut Vec<String>) {
        if path.is_dir() {
            fs::read_dir(path).unwrap().for_each(|entry| walk(&entry.unwrap().path(), ending, found));
        } else if path.to_string_lossy().ends_with(ending) {
            found.push(fs::read_to_string(path).unwrap());
        }
    }
    let mut found = Vec::new();
    walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder), ending, &mut found);
    found
}

/// The lines of the test scripts in a folder that start with this mark.
pub fn marked(folder: &str, mark: &str) -> Vec<String> {
    let scripts = files(folder, ".txt");
    scripts
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(|line| line.strip_prefix(mark))
        .map(Into::into)
        .collect()
}

/// The string literals of a Rust test file that hold `needle`. Escapes are read roughly.
pub fn literals(file: &str, needle: &str) -> Vec<String> {
    let text = files(file, ".rs").concat().replace("\\\"", "'").replace("\\n", "\n");
    text.split('"').filter(|literal| literal.contains(needle)).map(Into::into).collect()
}

pub fn bytes(groups: impl IntoIterator<Item = Vec<String>>) -> Vec<Vec<u8>> {
    groups.into_iter().flatten().map(String::into_bytes).collect()
}
