//! Lets another layer refuse a version of a document, however it is written.

use axml_tree::Document;

use crate::{Documents, Error, FullName, Listed, Result};

/// Given a name, a way to read the version that is there, and its successor. It runs while other
/// writers wait, and must not write. An error says why the successor is refused.
pub type Constraint = Box<
    dyn Fn(&FullName, &dyn Fn() -> Result<Option<Document>>, &Document) -> Result<(), String> + Send + Sync,
>;

impl Documents {
    /// Only the first constraint is kept.
    pub fn constrain(&self, constraint: Constraint) {
        _ = self.0.constraint.set(constraint);
    }

    pub(crate) fn check_constraint(
        &self,
        name: &FullName,
        present: Option<&Listed>,
        next: &Document,
    ) -> Result<()> {
        let Some(constraint) = self.0.constraint.get() else { return Ok(()) };
        let read = || present.map(|listed| listed.opened.tree(self.store(), listed.entry())).transpose();
        constraint(name, &read, next).map_err(|cause| Error::Invalid(format!("{name} is refused: {cause}")))
    }
}
