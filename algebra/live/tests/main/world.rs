//! One peer's documents and services, as the plain evaluator and as a watch see them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axml_active::{
    CallKey, Callee, Code, Demand, Fetched, Invocation, Reply, Script, Session, Stored, Traced, World, Yield,
    has_calls,
};
use axml_functions::{Call, Host, Need, Target};
use axml_live::{Catalog, Origin, Outline, Places};
use axml_tree::{Document, Identity, Meta, Node};
use axml_xdm::{Error, Moment, Result, Sequence};
use axml_xquery::{Control, Inputs, Module, Options, Query, check};

const PEER: &str = "p";

#[derive(Clone, Default)]
pub struct Peer {
    pub documents: BTreeMap<String, Document>,
    pub services: HashMap<String, String>,
    control: Control,
}

pub fn module(text: &str) -> Module {
    check(text, &Options::default()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

impl Peer {
    pub fn put(&mut self, name: &str, xml: &str) {
        let doc = axml_formats::parse_xml(xml, false, &Default::default()).unwrap();
        let identity = Some(Identity { owner: PEER.into(), name: name.into(), version: 1 });
        self.documents
            .insert(name.into(), doc.with_meta(Meta { uri: Some(name.into()), identity, ..Meta::default() }));
    }

    /// With `raw`, calls stay as they are.
    pub fn inputs(&self, raw: bool) -> Inputs {
        let session = Session::new(Arc::new(self.clone()), Arc::default());
        Inputs {
            host: Arc::new(Asker { peer: self.clone(), session, raw, opened: Mutex::default() }),
            ..Inputs::default()
        }
    }

    pub fn update(&mut self, text: &str) {
        for updated in Query::compile(&module(text)).unwrap().update(self.inputs(true)).unwrap() {
            self.documents.insert(updated.after.uri().unwrap().into(), updated.after);
        }
    }
}

impl Catalog for Peer {
    type Place = String;

    fn places(&mut self, origin: &Origin, _: Option<&str>) -> Result<Places<String>> {
        let covered = self.documents.iter().filter(|(name, _)| origin.glob || origin.uri == name.as_str());
        let outline = |doc| has_calls(doc).then(|| Outline::of(doc, PEER).map(Arc::new)).transpose();
        covered.map(|(name, doc)| Ok((name.clone(), outline(doc)?))).collect()
    }

    fn service(&mut self, name: &str, _: Option<&str>) -> Result<axml_live::Script> {
        Ok(axml_live::Script {
            name: name.into(),
            text: self.services[name].as_str().into(),
            author: PEER.into(),
        })
    }
}

struct Asker {
    peer: Peer,
    session: Session,
    raw: bool,
    opened: Mutex<HashMap<String, Result<Node>>>,
}

impl Host for Asker {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        let open = || match self.raw {
            true => Ok(self.peer.documents[uri].clone().into_root()),
            false => Ok(self.session.expand(&stored(uri), &Demand::whole())?.doc.into_root()),
        };
        self.opened.lock().unwrap().entry(uri.into()).or_insert_with(open).clone()
    }

    fn collection(&self, _: Option<&str>, _: Option<&str>) -> Result<Sequence> {
        self.peer.documents.keys().map(|name| self.doc(name, None)).collect()
    }

    fn poll(&self, call: &Call, _: Need) -> Result<Option<Sequence>> {
        let Target::Service(service) = call.target else { panic!("no test uses the web") };
        self.session.poll(service, call.params, &Demand::whole())
    }

    fn wait(&self) -> Result<()> {
        self.session.wait();
        Ok(())
    }
}

fn stored(name: &str) -> Stored {
    Stored { owner: PEER.into(), name: name.into() }
}

impl World for Peer {
    fn here(&self) -> &str {
        PEER
    }

    fn check(&self, text: &str, _: &str, options: Options) -> Result<Module> {
        check(text, &options)
    }

    fn base(&self, _: &str) -> String {
        String::new()
    }

    fn document_name(&self, name: &str, _: Option<&str>) -> Result<Stored> {
        Ok(stored(name))
    }

    fn service_name(&self, name: &str, _: Option<&str>) -> Result<Stored> {
        Ok(stored(name))
    }

    fn collection(&self, _: &str, _: Option<&str>) -> Result<Vec<Stored>> {
        Ok(self.documents.keys().map(|name| stored(name)).collect())
    }

    fn may_cover(&self, _: &str, _: &Stored) -> bool {
        true
    }

    fn fetch(&self, document: &Stored, _: &Demand) -> Result<Fetched> {
        Ok(Fetched { tree: Traced::new(self.documents[&*document.name].clone()), author: PEER.into() })
    }

    fn service(&self, service: &Stored) -> Result<Script> {
        let code = Code { text: self.services[&*service.name].as_str().into(), namespaces: Vec::new() };
        Ok(Script { code, author: PEER.into() })
    }

    fn invoke(&self, _: Option<&str>, invocation: Invocation) -> Result<Reply> {
        Session::new(Arc::new(self.clone()), Arc::default()).serve(&invocation)
    }

    fn does_without(&self, _: &Callee, _: &Error) -> bool {
        false
    }

    fn recall(&self, _: CallKey, _: Duration) -> Option<Yield> {
        None
    }

    fn remember(&self, _: CallKey, _: Duration, _: Yield) {}

    fn count_call(&self) {}

    fn now(&self) -> Moment {
        Moment::from_unix(0, 0, 0)
    }

    fn control(&self) -> &Control {
        &self.control
    }
}
