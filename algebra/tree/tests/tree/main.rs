//! Seeded property tests of the tree, with sxd-document and sxd-xpath as the independent model.

mod axes;
mod building;
mod edits;
mod limits;
mod model;
mod pages;
