//! Sending a document to another peer, which may require a type of it and stores its calls inert.

use std::sync::Arc;

use axml_active::Demand;
use axml_casting::{Dtd, Verdict, validate};
use axml_documents::{Change, Entry, Expect, FullName, Pattern, Record, Space, check_name};
use axml_net::PeerName;
use axml_tree::Document;
use axml_web::make_live;
use axml_xdm::{Error, Result};
use axml_xquery::Control;
use serde::{Deserialize, Serialize};

use crate::cast::CastOptions;
use crate::errands::Errand;
use crate::errors::{from_documents, from_network};
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, calls};

/// Required types: the text of a DTD, by glob.
const TYPES: &str = "types";

/// What becomes of a document's calls when it is sent.
pub enum Calls {
    /// The sender makes them all.
    Made,
    /// They are left to the receiver.
    Left,
    /// The sender makes those that a type needs: this one, or else the one that the receiver
    /// requires. With neither, they are left.
    Cast(Option<Dtd>, CastOptions),
}

/// A document on its way.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    name: String,
    xml: String,
    /// The peer that bare names in it mean.
    author: PeerName,
}

impl Engine {
    /// Stores a copy of a document on `to`, as its own, under a name that is free there.
    pub fn send(
        &self,
        name: &str,
        to: &str,
        rename: Option<&str>,
        calls: Calls,
        control: Control,
    ) -> Result<Arc<Entry>> {
        let (scope, _finish) = Scope::begin(self, Flags::fresh(), control);
        let (to, source) =
            (PeerName::new(to).map_err(from_network)?, scope.resolve(Space::Document, name, None)?);
        let (tree, name) = (scope.written(&source.to_string())?, rename.unwrap_or(&source.name).to_owned());
        let doc = match calls {
            Calls::Made => calls::document(&scope, &source, &Demand::whole())?,
            Calls::Left => tree.doc.clone(),
            Calls::Cast(Some(dtd), options) => scope.cast(&tree, &dtd, options)?,
            Calls::Cast(None, options) => {
                match self.errand::<Option<String>>(&to, Errand::Type { name: name.clone() })? {
                    Some(required) => scope.cast(&tree, &Dtd::parse(&required)?, options)?,
                    None => tree.doc.clone(),
                }
            }
        };
        let author = PeerName::new(&tree.author).map_err(from_network)?;
        self.errand(&to, Errand::Deliver(Delivery { name, xml: doc.to_xml(), author }))
    }

    pub(crate) fn take_delivery(
        &self,
        from: &PeerName,
        Delivery { name, xml, author }: Delivery,
    ) -> Result<Arc<Entry>> {
        check_name(&name).map_err(from_documents)?;
        let (documents, full) = (self.documents(), FullName::new(&name, self.documents().name()));
        if from != documents.name() && documents.rights().restricts(Space::Document, &full) {
            self.check_writer(from, &name)?;
        }
        let doc = self.arrival(&name, &xml)?;
        match documents.commit(vec![Change::put(&name, doc).written_by(author).expecting(Expect::Absent)]) {
            Err(axml_documents::Error::Precondition { .. }) => {
                Err(Error::axml("refused", format!("{full} exists already"))
                    .with_hint("choose a name with --as"))
            }
            entries => Ok(entries.map_err(from_documents)?.remove(0)),
        }
    }

    /// Refuses a document from another peer that lacks the type required under its name.
    pub(crate) fn check_type(&self, name: &str, doc: &Document) -> Result<()> {
        let Some(required) = self.required_type(name)? else { return Ok(()) };
        let decision = validate(doc, &Dtd::parse(&required)?)?;
        if decision.verdict == Verdict::Safe {
            return Ok(());
        }
        let me = self.documents().name();
        Err(Error::axml("refused", format!("{name} does not have the type that {me} requires:\n{decision}")))
    }

    /// Makes the inert calls of one of this peer's documents live, and counts them.
    pub fn accept(&self, name: &str) -> Result<usize> {
        let documents = self.documents();
        let transaction = documents.transaction();
        let name = FullName::new(&documents.own_name(name).map_err(from_documents)?, documents.name());
        let snapshot = transaction.snapshot();
        let listed = snapshot.get(Space::Document, &name).map_err(from_documents)?;
        let (doc, count) = make_live(&snapshot.document(listed).map_err(from_documents)?)?;
        if count > 0 {
            let change = Change::put(&name.name, doc).written_by(listed.entry().author.clone());
            transaction.commit(vec![change], Vec::new()).map_err(from_documents)?;
        }
        Ok(count)
    }

    /// Requires a type of what arrives under names that match a glob. `None` ends that.
    pub fn require(&self, glob: &str, dtd: Option<&str>) -> Result<()> {
        let documents = self.documents();
        if glob.contains('@') {
            return Err(Error::axml(
                "bad-name",
                "a type is required of names on this peer, so the glob has no @",
            ));
        }
        let record = match dtd {
            Some(text) => Dtd::parse(text).map(|_| Record::set(TYPES, glob.as_bytes(), text))?,
            None if self.required_types()?.iter().any(|(known, _)| known == glob) => {
                Record::remove(TYPES, glob.as_bytes())
            }
            None => return Err(Error::axml("invalid", format!("no type is required of {glob}"))),
        };
        documents.set_records(vec![record]).map_err(from_documents)
    }

    /// Each glob with its DTD.
    pub fn required_types(&self) -> Result<Vec<(String, String)>> {
        let records = self.documents().records::<String>(TYPES).map_err(from_documents)?;
        Ok(records.into_iter().map(|(glob, dtd)| (String::from_utf8_lossy(&glob).into(), dtd)).collect())
    }

    /// Of the globs that match, the longest decides.
    pub(crate) fn required_type(&self, name: &str) -> Result<Option<String>> {
        let name = FullName::new(name, self.documents().name());
        let matching =
            self.required_types()?.into_iter().filter(|(glob, _)| Pattern::parse(glob, "*").matches(&name));
        Ok(matching.max_by_key(|(glob, _)| glob.len()).map(|(_, dtd)| dtd))
    }
}
