//! Reads a DTD file: element and attribute declarations, parameter entities and conditional sections.

use axml_active::ContentModel;
use axml_tree::ELEMENTS;
use axml_xdm::{Error, Result, lexical};
use foldhash::HashMap;

use crate::attributes::{Attribute, Attributes, Values};

/// How deep parameter entities and sections may nest, and how much text the entities may add.
const MAX_NESTING: usize = 64;
const MAX_EXPANSION: usize = 16 << 20;

/// A document type.
#[derive(Default)]
pub struct Dtd {
    /// Set by a `<!DOCTYPE root [...]>` around the declarations.
    pub(crate) root: Option<String>,
    pub(crate) elements: HashMap<String, Element>,
    pub(crate) attributes: HashMap<String, Attributes>,
}

pub(crate) struct Element {
    pub model: ContentModel,
    /// The model as written.
    pub text: String,
}

type Read<T> = std::result::Result<T, String>;

impl Dtd {
    /// An error gives the line of the declaration at fault.
    pub fn parse(text: &str) -> Result<Self> {
        let (mut reader, mut rest) = (Reader::default(), text);
        if let Err(cause) = reader.declarations(&mut rest, 0) {
            let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
            return Err(Error::axml("dtd", format!("line {line} of the DTD: {cause}")));
        }
        if reader.dtd.elements.is_empty() {
            return Err(Error::axml("dtd", "the DTD declares no element"));
        }
        Ok(reader.dtd)
    }
}

#[derive(Default)]
struct Reader {
    dtd: Dtd,
    /// `None` is an entity in another file.
    entities: HashMap<String, Option<String>>,
    /// The declarations of the general entities that are not in other files.
    general: String,
    expanded: usize,
}

/// The text before the first `end` that is outside quotes, and the text after it.
fn until(text: &str, end: char) -> Read<(&str, &str)> {
    let mut quote = None;
    let at = text.find(|c| {
        quote = match quote {
            None => matches!(c, '"' | '\'').then_some(c),
            open => open.filter(|open| *open != c),
        };
        quote.is_none() && c == end
    });
    at.map(|at| (&text[..at], &text[at + 1..]))
        .ok_or_else(|| format!("a {end:?} or a closing quote is missing"))
}

/// Takes a word, a quoted literal or a group in parentheses.
fn token<'a>(rest: &mut &'a str) -> Read<&'a str> {
    let text = rest.trim_start();
    let closed = |end: char| text[1..].find(end).map(|at| at + 2).ok_or(format!("a {end:?} is missing"));
    let length = match text.chars().next().ok_or("the declaration ends too soon")? {
        quote @ ('"' | '\'') => closed(quote)?,
        '(' => closed(')')?,
        _ => text.find(|c: char| c.is_whitespace() || c == '(').unwrap_or(text.len()),
    };
    *rest = text[length..].trim_start();
    Ok(&text[..length])
}

fn literal(token: &str) -> Option<&str> {
    token.starts_with(['"', '\'']).then(|| &token[1..token.len() - 1])
}

/// The inside of a conditional section, and the text after it.
fn section(text: &str) -> Read<(&str, &str)> {
    let mut open = 1;
    for (at, _) in text.match_indices(['<', ']']) {
        open += i32::from(text[at..].starts_with("<![")) - i32::from(text[at..].starts_with("]]>"));
        if open == 0 {
            return Ok((&text[..at], &text[at + 3..]));
        }
    }
    Err("a section has no \"]]>\"".into())
}

impl Reader {
    /// After a failure, `rest` starts with the declaration at fault.
    fn declarations(&mut self, rest: &mut &str, depth: usize) -> Read<()> {
        if depth > MAX_NESTING {
            return Err(format!("entities and sections nest more than {MAX_NESTING} deep"));
        }
        loop {
            *rest = rest.trim_start();
            let text = *rest;
            let past =
                |end: &str| text.split_once(end).map(|(_, after)| after).ok_or(format!("{end:?} is missing"));
            *rest = if text.is_empty() {
                return Ok(());
            } else if text.starts_with("<!--") {
                past("-->")?
            } else if text.starts_with("<?") {
                past("?>")?
            } else if let Some(doctype) = text.strip_prefix("<!DOCTYPE").filter(|_| self.dtd.root.is_none()) {
                let (root, after) = until(doctype, '[')?;
                self.dtd.root = Some(root.trim().into());
                if root.split_whitespace().count() != 1 {
                    return Err("a DOCTYPE may not name another file, which is never fetched".into());
                }
                after
            } else if text.starts_with(']') && self.dtd.root.is_some() {
                past(">")?
            } else if let Some(reference) = text.strip_prefix('%') {
                let (name, after) = until(reference, ';')?;
                let value = self.entity(name)?;
                self.declarations(&mut value.as_str(), depth + 1)?;
                after
            } else if let Some(conditional) = text.strip_prefix("<![") {
                let (keyword, after) = until(conditional, '[')?;
                let (mut inside, after) = section(after)?;
                match self.expand(keyword, false)?.trim() {
                    "INCLUDE" => self.declarations(&mut inside, depth + 1)?,
                    "IGNORE" => {}
                    other => return Err(format!("expected INCLUDE or IGNORE, not {other:?}")),
                }
                after
            } else {
                let opened =
                    text.strip_prefix("<!").ok_or("expected a declaration, such as <!ELEMENT a (b, c*)>")?;
                let (body, after) = until(opened, '>')?;
                let body = self.expand(body, body.starts_with("ENTITY"))?;
                self.declaration(&body)?;
                after
            };
        }
    }

    fn entity(&mut self, name: &str) -> Read<String> {
        let known = self.entities.get(name).ok_or_else(|| format!("the entity %{name}; is not declared"))?;
        let value = known.clone().ok_or_else(|| {
            format!("the entity %{name}; is another file, which is never fetched; paste its text here")
        })?;
        self.charge(value.len() + 1)?;
        Ok(value)
    }

    fn charge(&mut self, bytes: usize) -> Read<()> {
        self.expanded += bytes;
        if self.expanded > MAX_EXPANSION {
            return Err(format!("entities add more than {} MiB", MAX_EXPANSION >> 20));
        }
        Ok(())
    }

    /// The value that a quoted literal would give an attribute in a document.
    fn attribute_value(&mut self, quoted: &str) -> Read<String> {
        let general = if quoted.contains('&') { &self.general[..] } else { "" };
        let text = format!("<!DOCTYPE a [{general}]><a value={quoted}/>");
        let doc = axml_formats::parse_xml(&text, false, &Default::default())
            .map_err(|error| format!("in the value {quoted}: {}", error.cause))?;
        let value = doc.children(doc.root(), &ELEMENTS).find_map(|a| doc.attribute(a, "", "value"));
        let value = value.unwrap_or_default();
        self.charge(text.len() + value.len())?;
        Ok(value.into())
    }

    /// Replaces parameter entities. Their values were expanded when they were declared.
    fn expand(&mut self, text: &str, in_literals: bool) -> Read<String> {
        let (mut out, mut rest) = (String::new(), text);
        let split = |rest| if in_literals { str::split_once(rest, '%') } else { until(rest, '%').ok() };
        while let Some((before, after)) = split(rest) {
            out += before;
            let end = after.find(|c: char| c == ';' || c == '%' || c.is_whitespace()).unwrap_or(after.len());
            rest = match after[end..].strip_prefix(';') {
                Some(later) => {
                    out += &self.entity(&after[..end])?;
                    later
                }
                None => {
                    out.push('%');
                    after
                }
            };
        }
        Ok(out + rest)
    }

    fn declaration(&mut self, mut body: &str) -> Read<()> {
        let rest = &mut body;
        match (token(rest)?, token(rest)?) {
            ("ELEMENT", name) => {
                let text = lexical::collapse(rest).to_string();
                let model = ContentModel::parse(&text).map_err(|error| error.message().to_owned())?;
                if self.dtd.elements.insert(name.into(), Element { model, text }).is_some() {
                    return Err(format!("the element {name} is declared twice"));
                }
            }
            ("ATTLIST", element) => {
                while !rest.is_empty() {
                    let mut attribute = attribute(rest)?;
                    attribute.fixed =
                        attribute.fixed.map(|quoted| self.attribute_value(&quoted)).transpose()?;
                    self.dtd.attributes.entry(element.into()).or_default().declare(attribute);
                }
            }
            ("ENTITY", "%") => {
                let (name, value) = (token(rest)?, token(rest)?);
                self.entities.entry(name.into()).or_insert(literal(value).map(Into::into));
            }
            ("ENTITY", name) if rest.starts_with(['"', '\'']) => {
                self.general += &format!("<!ENTITY {name} {}>", token(rest)?);
            }
            ("ENTITY" | "NOTATION", _) => {}
            (other, _) => {
                return Err(format!("expected ELEMENT, ATTLIST, ENTITY or NOTATION, not {other:?}"));
            }
        }
        Ok(())
    }
}

/// A fixed value is left as it is written, in its quotes.
fn attribute(rest: &mut &str) -> Read<Attribute> {
    let (name, mut kind) = (token(rest)?, token(rest)?);
    if kind == "NOTATION" {
        kind = token(rest)?;
    }
    let values = match kind {
        "CDATA" => Values::Text,
        "ID" => Values::Id,
        "IDREF" | "IDREFS" => Values::References { several: kind.ends_with('S') },
        "NMTOKEN" | "NMTOKENS" | "ENTITY" | "ENTITIES" => Values::Tokens { several: kind.ends_with('S') },
        _ if kind.starts_with('(') => {
            Values::OneOf(kind[1..kind.len() - 1].split('|').map(|value| value.trim().into()).collect())
        }
        _ => return Err(format!("{kind:?} is not an attribute type, such as CDATA")),
    };
    let presence = token(rest)?;
    let fixed =
        if presence == "#FIXED" { Some(token(rest)?).filter(|value| literal(value).is_some()) } else { None };
    if !matches!(presence, "#REQUIRED" | "#IMPLIED") && fixed.or(literal(presence)).is_none() {
        return Err(format!("the attribute {name} needs #REQUIRED, #IMPLIED or a value in quotes"));
    }
    Ok(Attribute {
        name: name.into(),
        values,
        required: presence == "#REQUIRED",
        fixed: fixed.map(Into::into),
    })
}
