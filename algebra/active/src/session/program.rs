//! The body of a call, checked and compiled.

use std::sync::Arc;

use axml_syntax::{Module, Options};
use axml_tree::{Kind, Name};
use axml_xdm::{Error, Item, Result, Sequence, Str, lexical, ns};
use axml_xquery::Query;
use foldhash::HashMap;

use super::world::{Arguments, Script, World};
use crate::analysis::{Demands, Output, Source, analyse_with};
use crate::call::is_call;
use crate::content_model::{ContentModel, TEXT, call_symbol};
use crate::demand::{Branch, Demand, Selector};
use crate::label::Label;
use crate::parcel::Tracks;

pub(super) type Variables = Vec<(Name, Sequence)>;

pub(super) struct Program {
    pub module: Module,
    pub query: Query,
    pub base: String,
    pub returns: Option<Returns>,
    /// The external variables, by their names as written.
    parameters: HashMap<String, Name>,
}

/// A declared result type.
#[derive(Clone)]
pub(crate) struct Returns {
    text: Str,
    model: ContentModel,
}

/// Raises the errors of a service's `axml:returns` option.
pub fn check_returns(module: &Module) -> Result<()> {
    module.option(ns::AXML, "returns").map_or(Ok(()), |text| Returns::parse(text).map(drop))
}

fn externals(module: &Module) -> impl Iterator<Item = &Name> {
    module.globals.iter().filter(|global| global.external).map(|global| &global.name)
}

/// The demand for each item, and nothing in it.
pub(super) fn each_item() -> Demand {
    let branch = Branch {
        selector: Selector::child(Label::any()),
        output: true,
        counted: false,
        below: Demand::none(),
    };
    Demand { whole: false, branches: vec![branch] }
}

/// A demand on the children of a call's parent as one on the call's items, which may be documents.
pub(super) fn on_items(children: &Demand) -> Demand {
    children.union(&children.clone().under(Label::of(&[Kind::Document])))
}

impl Program {
    /// `parameters` need no declaration.
    pub fn compile(world: &dyn World, script: &Script, parameters: &[Str]) -> Result<Arc<Self>> {
        let variables = parameters.iter().map(|name| Name::local_only(name)).collect();
        let module =
            world.check(&script.code.text, &script.author, Options { variables, ..script.code.options() })?;
        let returns = module.option(ns::AXML, "returns").map(Returns::parse).transpose()?;
        let mut parameters = HashMap::default();
        for name in externals(&module) {
            parameters.entry(name.to_string()).or_insert_with(|| name.clone());
        }
        Ok(Arc::new(Self {
            query: Query::compile(&module)?,
            parameters,
            module,
            base: world.base(&script.author),
            returns,
        }))
    }

    /// Refuses a parameter that a service does not declare.
    pub fn check_parameters(&self, arguments: &Arguments) -> Result<()> {
        match arguments.iter().find(|(name, _)| !self.parameters.contains_key(name.as_str())) {
            None => Ok(()),
            Some((name, _)) => Err(Error::axml("call", format!("it has no parameter {name:?}")).with_hint(
                match externals(&self.module).map(Name::to_string).collect::<Vec<_>>().join(", ") {
                    none if none.is_empty() => "it declares no external variable".into(),
                    names => format!("its parameters are {names}"),
                },
            )),
        }
    }

    pub fn variables(&self, arguments: &Arguments) -> Result<Variables> {
        let name = |written: &Str| {
            self.parameters.get(written.as_str()).cloned().unwrap_or_else(|| Name::local_only(written))
        };
        arguments
            .iter()
            .map(|(written, value)| Ok((name(written), value.unpack(&mut Tracks::default())?)))
            .collect()
    }

    /// What it reads when only `demand` is needed of its items.
    pub fn demands(&self, demand: &Demand, variables: &[(Name, Sequence)]) -> Demands {
        let demand =
            self.returns.as_ref().map_or_else(|| demand.clone(), |returns| returns.checkable(demand));
        analyse_with(&self.module, Output::Demanded(&demand), variables)
    }

    /// The owner of all that it reads, if its text shows that there is just one.
    pub fn sole_owner(&self, world: &dyn World) -> Option<Str> {
        let mut owners = Vec::new();
        for (source, _) in self.demands(&Demand::whole(), &[]).sources {
            match source {
                Source::Doc(name) => owners.push(world.document_name(&name, Some(&self.base)).ok()?.owner),
                Source::Collection(glob) => {
                    owners.extend(
                        world.collection(&glob, Some(&self.base)).ok()?.into_iter().map(|name| name.owner),
                    );
                }
                Source::AnyDocument | Source::Call(_) => return None,
                _ => {}
            }
        }
        owners.dedup();
        owners.pop().filter(|_| owners.is_empty())
    }
}

impl Returns {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { text: text.into(), model: ContentModel::parse(text)? })
    }

    /// Whether items of this type can hold anything that a demand needs.
    pub fn may_meet(&self, demand: &Demand) -> bool {
        let admitted = |branch: &Branch| {
            self.model.admits(branch.selector.edge, &branch.selector.label)
                || branch.selector.label.allows(Kind::Document) && self.may_meet(&branch.below)
        };
        demand.whole || demand.branches.iter().any(|branch| branch.is_live() && admitted(branch))
    }

    /// A demand that also brings what is needed to check the type.
    pub fn checkable(&self, demand: &Demand) -> Demand {
        if self.model.allows_omissions() { demand.clone() } else { demand.union(&on_items(&each_item())) }
    }

    pub fn check(&self, items: &Sequence) -> Result<()> {
        let mut symbols = Vec::new();
        items.iter().for_each(|item| push_symbols(&item, &mut symbols));
        if self.model.accepts(&symbols) {
            return Ok(());
        }
        let shown = symbols.iter().take(8).map(String::as_str).chain((symbols.len() > 8).then_some("..."));
        let shown = shown.collect::<Vec<_>>().join(", ");
        Err(Error::axml("returns", format!("it returned ({shown}), but declares {}", self.text)))
    }
}

fn push_symbols(item: &Item, symbols: &mut Vec<String>) {
    let is_text = || item.string_value().is_ok_and(|text| !lexical::trim(&text).is_empty());
    match item {
        Item::Node(node) => match node.kind() {
            Kind::Document => node
                .doc
                .children(node.id, &axml_tree::ANY)
                .for_each(|id| push_symbols(&node.at(id).into(), symbols)),
            Kind::Element if is_call(&node.doc, node.id) => symbols.push(call_symbol(&node.doc, node.id)),
            Kind::Element => symbols.extend(node.name().map(|name| name.to_string())),
            Kind::Attribute => symbols.extend(node.name().map(|name| format!("@{name}"))),
            Kind::Text if is_text() => symbols.push(TEXT.into()),
            _ => {}
        },
        Item::Atomic(_) => symbols.extend(is_text().then(|| TEXT.into())),
        Item::Array(array) => {
            array
                .iter()
                .flat_map(Sequence::iter)
                .for_each(|item| axml_xdm::recurse(|| push_symbols(&item, symbols)));
        }
        other => symbols.push(other.type_name().into()),
    }
}
