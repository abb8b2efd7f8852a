//! The document model of axml: pages, cursors and edits.
