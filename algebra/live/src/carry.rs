//! Items as cells from which they can be made again, to be kept in an operator or sent to another.
//!
//! An atomic value or an element is one cell. An array, a map or a document is a cell that says how many
//! sequences it has, and then each of those with a cell that ends it.

use axml_formats::{Options, parse_xml};
use axml_tree::{ANY, Builder, Document, ELEMENTS, Kind, Name, Node, Sink};
use axml_xdm::{Array, Atomic, Item, MapBuilder, Result, Sequence, recurse};

use crate::{Cell, refusal};

const END: &str = "end";
const QNAME: &str = "xs:QName";
/// XML cannot hold it.
const SEPARATOR: &str = "\0";

pub(crate) fn unfit(cause: impl ToString) -> axml_xdm::Error {
    refusal(&cause.to_string())
}

/// The cells of a sequence.
pub(crate) fn cells(items: &Sequence) -> Result<Vec<Cell>> {
    let mut cells = Vec::new();
    items.iter().try_for_each(|item| push(&item, &mut cells)).map(|()| cells)
}

pub(crate) fn push(item: &Item, cells: &mut Vec<Cell>) -> Result<()> {
    let leaf = |kind: &str, name: Option<&Name>, value| {
        let [prefix, uri, local] = name.map_or([""; 3], |name| [name.prefix(), name.uri(), name.local()]);
        Cell::Other(kind.into(), [prefix, uri, local, value].join(SEPARATOR).into())
    };
    let parts: Vec<Sequence> = match item {
        Item::Array(array) => array.iter().cloned().collect(),
        Item::Map(map) => map.iter().flat_map(|(key, value)| [key.clone().into(), value.clone()]).collect(),
        Item::Node(node) if node.kind() == Kind::Document => {
            vec![node.doc.children(node.id, &ANY).map(|id| Item::from(node.at(id))).collect()]
        }
        Item::Function(_) => return Err(axml_xdm::Error::new("XPTY0004", "a function cannot be passed on")),
        _ => {
            cells.push(match item {
                Item::Atomic(Atomic::QName(name)) => leaf(QNAME, Some(name), ""),
                Item::Node(node) if node.kind() != Kind::Element => {
                    leaf(&item.type_name(), node.name().as_ref(), node.doc.value(node.id))
                }
                _ => Cell::of(item)?,
            });
            return Ok(());
        }
    };
    cells.push(Cell::Other(item.type_name().as_ref().into(), parts.len().to_string().into()));
    for part in parts {
        part.iter().try_for_each(|item| recurse(|| push(&item, cells)))?;
        cells.push(Cell::Other(END.into(), "".into()));
    }
    Ok(())
}

/// A document whose children are the elements among the cells, all read in one pass.
pub(crate) fn forest<'a>(cells: impl Iterator<Item = &'a Cell>) -> Result<Document> {
    let xml: String = cells.filter_map(Cell::element).collect();
    parse_xml(&xml, true, &Options::default()).map_err(unfit)
}

/// The items of cells. Their elements are siblings, which only a query that stays inside each cannot tell.
pub(crate) fn items<'a>(cells: impl Iterator<Item = &'a Cell> + Clone) -> Result<Sequence> {
    read(cells, &|node| Ok(node.into()))
}

/// The items of cells, each node the root of a tree of its own.
pub(crate) fn items_apart<'a>(cells: impl Iterator<Item = &'a Cell> + Clone) -> Result<Sequence> {
    read(cells, &|node| built(Builder::new(), |tree| tree.copy(&node.doc, node.id)))
}

fn built(mut tree: Builder, write: impl FnOnce(&mut Builder)) -> Result<Item> {
    write(&mut tree);
    Ok(tree.finish().map_err(unfit)?.into_root().into())
}

fn read<'a>(
    mut cells: impl Iterator<Item = &'a Cell> + Clone,
    finish: &dyn Fn(Node) -> Result<Item>,
) -> Result<Sequence> {
    let has_elements = cells.clone().any(|cell| cell.element().is_some());
    let forest = has_elements.then(|| forest(cells.clone())).transpose()?;
    let elements = forest.iter().flat_map(|doc| doc.children(doc.root(), &ELEMENTS).map(|id| doc.node(id)));
    sequence(&mut cells, &mut elements.map(finish))
}

/// Reads up to the cell that ends a sequence.
fn sequence(
    cells: &mut dyn Iterator<Item = &Cell>,
    elements: &mut dyn Iterator<Item = Result<Item>>,
) -> Result<Sequence> {
    let (mut items, broken) = (Sequence::empty(), || refusal("an item was cut short"));
    while let Some(cell) = cells.next() {
        let Cell::Other(kind, text) = cell else {
            items.push(cell.value()?);
            continue;
        };
        let mut parts = || {
            let count = text.parse::<u32>().map_err(unfit)?;
            (0..count).map(|_| recurse(|| sequence(cells, elements))).collect::<Result<Vec<_>>>()
        };
        items.push(match kind.as_str() {
            END => break,
            "array(*)" => Array::new(parts()?).into(),
            "map(*)" => {
                let mut map = MapBuilder::new();
                for entry in parts()?.chunks_exact(2) {
                    map.insert(entry[0].atomize_one()?, entry[1].clone());
                }
                map.finish().into()
            }
            "document-node()" => {
                let children = parts()?.pop().ok_or_else(broken)?.into_vec();
                let children = children.iter().filter_map(Item::as_node);
                built(Builder::document(), |tree| children.for_each(|child| tree.copy(&child.doc, child.id)))?
            }
            "element()" => elements.next().ok_or_else(broken)??,
            _ => leaf(kind, text).ok_or_else(broken)??,
        });
    }
    Ok(items)
}

fn leaf(kind: &str, text: &str) -> Option<Result<Item>> {
    let [prefix, uri, local, value] = text.split(SEPARATOR).collect::<Vec<_>>()[..] else { return None };
    let name = Name::new(prefix, uri, local);
    if kind == QNAME {
        return Some(Ok(Atomic::QName(name).into()));
    }
    Some(built(Builder::new(), |tree| match kind {
        "attribute()" => tree.attribute(&name, value),
        "comment()" => tree.comment(value),
        "processing-instruction()" => tree.pi(local, value),
        "namespace-node()" => tree.namespace(local, value),
        _ => tree.text(value),
    }))
}
