//! `doc("songs?version=3")`: an earlier version of a document, as it was stored.

use axml_documents::{FullName, Space};
use axml_tree::Document;
use axml_xdm::Result;

use crate::errors::from_documents;
use crate::scope::Scope;

/// The name and the version in a URI that asks for one. No stored name has a `?`.
pub fn split(uri: &str) -> Option<(&str, &str)> {
    uri.split_once("?version=")
}

/// A bare name is its writer's own document even if that is deleted, and otherwise means what it always does.
/// `copies` is set if the query's results are stored.
pub fn document(
    scope: &Scope,
    (text, version): (&str, &str),
    base: Option<&str>,
    copies: bool,
) -> Result<Document> {
    let documents = scope.engine().documents();
    let own = FullName::parse(text, scope.home(base).as_ref().unwrap_or(scope.me())).ok();
    let own = own.filter(|name| scope.listing().find_even_deleted(Space::Document, name).is_ok());
    let name = own.map_or_else(|| scope.resolve(Space::Document, text, base), Ok)?;
    if *scope.viewer() != axml_documents::Viewer::Me {
        return Err(axml_xdm::Error::axml(
            "unsupported",
            "an earlier version is read only by the peer that asks",
        ));
    }
    let fetch =
        async { documents.fetch_entry(documents.version(Space::Document, &name, version).await?).await };
    let fetched = scope.wait(fetch)?.map_err(from_documents)?;
    scope.note(|stats| stats.bytes_received += fetched.bytes_received);
    if copies { scope.attributed_version(&fetched.entry, fetched.document()) } else { Ok(fetched.document()) }
}
