//! A network of peers that is only a table.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axml_active::{
    CallKey, Callee, Code, Demand, Demands, Fetched, Invocation, Reply, Script, Session, Source, Stored,
    World, Yield, analyse, project,
};
use axml_functions::{Call, Host, Need, Target};
use axml_tree::{Document, Identity, Meta, Node};
use axml_xdm::{Error, Item, Moment, Result, Sequence};
use axml_xquery::{Control, Inputs, Module, Options, Query, check};

pub fn xml(text: &str) -> Document {
    axml_formats::parse_xml(text, false, &Default::default())
        .unwrap_or_else(|error| panic!("{error} in {text}"))
}

/// The items with spaces between, and without the declaration that calls bring along.
pub fn show(items: &Sequence) -> String {
    let text = |item: &Item| match item {
        Item::Node(node) if !node.kind().is_in_tag() => node.to_xml(),
        other => other.string_value().unwrap().into_owned(),
    };
    items
        .iter()
        .map(|item| text(&item))
        .collect::<Vec<_>>()
        .join(" ")
        .replace(" xmlns:axml=\"urn:axml:1\"", "")
}

/// `name@owner`, or a name of the peer that is `base`, or else of `p1`.
fn meaning(text: &str, base: Option<&str>) -> Stored {
    let home = base.and_then(|base| base.strip_prefix("peer:")).unwrap_or("p1");
    let (name, owner) = text.rsplit_once('@').unwrap_or((text, home));
    Stored { owner: owner.into(), name: name.into() }
}

#[derive(Default)]
pub struct Table {
    documents: Mutex<BTreeMap<Stored, Document>>,
    services: Mutex<HashMap<Stored, String>>,
    remembered: Mutex<HashMap<CallKey, Yield>>,
    pub away: Mutex<BTreeSet<&'static str>>,
    pub calls: AtomicUsize,
    /// Messages that carry calls, and the bytes of all replies.
    pub invocations: AtomicUsize,
    pub bytes: AtomicUsize,
    control: Control,
}

#[derive(Clone, Default)]
pub struct Network(pub Arc<Table>);

struct Peer {
    table: Arc<Table>,
    name: String,
}

impl Network {
    /// The root element gets the `axml` prefix.
    pub fn put(&self, name: &str, text: &str) -> &Self {
        let (name, at) = (meaning(name, None), text.find([' ', '>', '/']).unwrap());
        let doc = xml(&format!("{} xmlns:axml='urn:axml:1'{}", &text[..at], &text[at..]));
        let identity = Identity { owner: name.owner.to_string(), name: name.name.to_string(), version: 1 };
        self.0
            .documents
            .lock()
            .unwrap()
            .insert(name, doc.with_meta(Meta { identity: Some(identity), ..Meta::default() }));
        self
    }

    pub fn service(&self, name: &str, text: &str) -> &Self {
        self.0.services.lock().unwrap().insert(meaning(name, None), text.into());
        self
    }

    /// Asks at a peer that holds nothing. Unless `lazy`, every document is expanded whole.
    pub fn evaluate(&self, query: &str, lazy: bool) -> Result<Sequence> {
        [&self.0.calls, &self.0.invocations, &self.0.bytes]
            .into_iter()
            .for_each(|counter| counter.store(0, Relaxed));
        let module = check(query, &Options::default())?;
        let session =
            Session::new(Arc::new(Peer { table: self.0.clone(), name: "p0".into() }), Arc::default());
        let host =
            Arc::new(Asker { session, demands: lazy.then(|| analyse(&module)), opened: Mutex::default() });
        Query::compile(&module)?.evaluate(Inputs { host, ..Inputs::default() })
    }

    #[track_caller]
    pub fn ask(&self, query: &str) -> String {
        show(&self.evaluate(query, true).unwrap())
    }

    #[track_caller]
    pub fn refusal(&self, query: &str) -> String {
        self.evaluate(query, true).map(|items| show(&items)).unwrap_err().to_string()
    }

    /// The calls that the last query made.
    pub fn calls(&self) -> usize {
        self.0.calls.load(Relaxed)
    }
}

struct Asker {
    session: Session,
    demands: Option<Demands>,
    opened: Mutex<HashMap<Stored, Result<Node>>>,
}

impl Host for Asker {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        let open = |name: &Stored| {
            let names = |source: &Source| matches!(source, Source::Doc(uri) if meaning(uri, None) == *name);
            let demand = self.demands.as_ref().map_or_else(Demand::whole, |demands| demands.document(names));
            Ok(self.session.expand(name, &demand)?.doc.into_root())
        };
        self.opened.lock().unwrap().entry(meaning(uri, None)).or_insert_with_key(open).clone()
    }

    fn poll(&self, call: &Call, _: Need) -> Result<Option<Sequence>> {
        let Target::Service(service) = call.target else { panic!("no test uses the web") };
        let demand = self.demands.as_ref().map_or_else(Demand::whole, |demands| demands.call(service));
        self.session.poll(service, call.params, &demand)
    }

    fn wait(&self) -> Result<()> {
        self.session.wait();
        Ok(())
    }
}

impl Peer {
    fn reach(&self, peer: &str) -> Result<()> {
        match self.table.away.lock().unwrap().contains(peer) {
            true => Err(Error::axml("away", format!("{peer} is away")).fatal()),
            false => Ok(()),
        }
    }

    /// The value as another peer receives it.
    fn sent<T: serde::Serialize + serde::de::DeserializeOwned>(&self, value: &T) -> T {
        let bytes = postcard::to_stdvec(value).unwrap();
        self.table.bytes.fetch_add(bytes.len(), Relaxed);
        postcard::from_bytes(&bytes).unwrap()
    }
}

impl World for Peer {
    fn here(&self) -> &str {
        &self.name
    }

    fn check(&self, text: &str, author: &str, options: Options) -> Result<Module> {
        check(text, &Options { base_uri: Some(self.base(author)), ..options })
    }

    fn base(&self, author: &str) -> String {
        format!("peer:{author}")
    }

    fn document_name(&self, name: &str, base: Option<&str>) -> Result<Stored> {
        Ok(meaning(name, base))
    }

    fn service_name(&self, name: &str, base: Option<&str>) -> Result<Stored> {
        Ok(meaning(name, base))
    }

    fn collection(&self, glob: &str, _: Option<&str>) -> Result<Vec<Stored>> {
        Ok(self
            .table
            .documents
            .lock()
            .unwrap()
            .keys()
            .filter(|name| self.may_cover(glob, name))
            .cloned()
            .collect())
    }

    fn may_cover(&self, glob: &str, document: &Stored) -> bool {
        glob.strip_suffix("@*") == Some(&document.name)
    }

    fn fetch(&self, name: &Stored, demand: &Demand) -> Result<Fetched> {
        self.reach(&name.owner)?;
        let doc = self.table.documents.lock().unwrap().get(name).cloned();
        let doc = doc.ok_or_else(|| Error::new("FODC0002", format!("no document {name}")))?;
        let fetched = Fetched { tree: project(&doc, demand)?, author: name.owner.clone() };
        Ok(if name.owner == self.name { fetched } else { self.sent(&fetched) })
    }

    fn service(&self, name: &Stored) -> Result<Script> {
        let text = self.table.services.lock().unwrap().get(name).cloned();
        let text = text.ok_or_else(|| Error::new("FODC0002", format!("no service {name}")))?;
        Ok(Script { code: Code { text: text.into(), namespaces: Vec::new() }, author: name.owner.clone() })
    }

    fn invoke(&self, peer: Option<&str>, invocation: Invocation) -> Result<Reply> {
        let name = match (peer, &invocation.callee) {
            (None, Callee::Service(service)) => &service.owner,
            _ => peer.unwrap(),
        };
        self.reach(name)?;
        self.table.invocations.fetch_add(1, Relaxed);
        let session =
            Session::new(Arc::new(Peer { table: self.table.clone(), name: name.into() }), Arc::default());
        let Reply { script, outcomes } = session.serve(&invocation)?;
        Ok(Reply { script, outcomes: outcomes.into_iter().map(|outcome| Ok(self.sent(&outcome?))).collect() })
    }

    fn does_without(&self, _: &Callee, _: &Error) -> bool {
        false
    }

    fn recall(&self, key: CallKey, valid: Duration) -> Option<Yield> {
        self.table.remembered.lock().unwrap().get(&key).filter(|_| !valid.is_zero()).cloned()
    }

    fn remember(&self, key: CallKey, _: Duration, result: Yield) {
        self.table.remembered.lock().unwrap().insert(key, result);
    }

    fn count_call(&self) {
        self.table.calls.fetch_add(1, Relaxed);
    }

    fn now(&self) -> Moment {
        Moment::from_unix(0, 0, 0)
    }

    fn control(&self) -> &Control {
        &self.table.control
    }
}
