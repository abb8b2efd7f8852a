//! Signs of life on standard error. They show only on a terminal, and leave nothing behind.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// A bar over a number of bytes, or without one a count of them.
pub fn bytes(total: Option<u64>, doing: &'static str) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total),
            "{msg} {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} to go",
        ),
        None => (ProgressBar::no_length(), "{spinner} {msg}, {decimal_bytes} in {elapsed}"),
    };
    start(bar, template, doing)
}

/// A bar over a number of things.
pub fn steps(total: usize, doing: &'static str) -> ProgressBar {
    start(ProgressBar::new(total as u64), "{msg} {wide_bar} {human_pos} of {human_len}, {eta} to go", doing)
}

/// For work whose extent only the peer knows.
pub fn waiting(doing: &'static str) -> ProgressBar {
    start(ProgressBar::no_length(), "{spinner} {msg}, {elapsed}", doing)
}

fn start(bar: ProgressBar, template: &str, doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = bar.with_style(style).with_message(doing);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(150));
    }
    bar
}
