//! Serialization parameters, from a prolog, a map or an `output:serialization-parameters` element.

use axml_formats::Encoding;
use axml_tree::{ANY, Kind, Name, Node};
use axml_xdm::{Atomic, AtomicType, Error, Item, Map, Result, Sequence, StaticContext, Str, ns};
use foldhash::{HashMap, HashSet};

use super::charset::Charset;
use crate::normal_form::Form;
use crate::options;

/// An output method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    #[default]
    Xml,
    Xhtml,
    Html,
    Text,
    Json,
    Adaptive,
}

/// The parameters of the W3C serialization, under their names there. A flag that is on by default
/// is named by its opposite.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub method: Method,
    pub indent: bool,
    pub item_separator: Option<Str>,
    pub(super) xml_declaration: bool,
    pub(super) standalone: Option<bool>,
    pub(super) doctype_public: Option<Str>,
    pub(super) doctype_system: Option<Str>,
    pub(super) cdata_section_elements: HashSet<Name>,
    pub(super) suppress_indentation: HashSet<Name>,
    pub(super) character_map: HashMap<char, Str>,
    pub(super) encoding: Option<Str>,
    pub(super) charset: Charset,
    pub(super) normalization_form: Option<Form>,
    pub(super) byte_order_mark: bool,
    pub(super) version: Option<Str>,
    pub(super) html_version: Option<f64>,
    pub(super) media_type: Option<Str>,
    pub(super) keep_uri_attributes: bool,
    pub(super) omit_content_type: bool,
    pub(super) undeclare_prefixes: bool,
    pub(super) allow_duplicate_names: bool,
    pub(super) json_node_output_method: Method,
}

/// What a parameter's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Boolean,
    Text,
    Decimal,
    Names,
    CharacterMap,
}

fn type_of(parameter: &str) -> Option<Type> {
    Some(match parameter {
        "allow-duplicate-names" | "byte-order-mark" | "escape-uri-attributes" | "include-content-type" => {
            Type::Boolean
        }
        "indent" | "omit-xml-declaration" | "standalone" | "undeclare-prefixes" => Type::Boolean,
        "doctype-public" | "doctype-system" | "encoding" | "item-separator" | "media-type" => Type::Text,
        "json-node-output-method" | "method" | "normalization-form" | "version" => Type::Text,
        "html-version" => Type::Decimal,
        "cdata-section-elements" | "suppress-indentation" => Type::Names,
        "use-character-maps" => Type::CharacterMap,
        _ => return None,
    })
}

fn invalid(parameter: &str, value: &str) -> Error {
    Error::new("SEPM0016", format!("{value:?} is not a value of the serialization parameter {parameter}"))
}

impl Parameters {
    /// Applies a prolog's `output:` options, and tells whether there was any.
    pub fn declare(&mut self, options: &[(Name, Str)], statics: &StaticContext) -> Result<bool> {
        let mut given = HashSet::default();
        for (name, value) in options.iter().filter(|(name, _)| name.uri() == ns::OUTPUT) {
            let parameter = name.local();
            if !given.insert(parameter) {
                return Err(Error::new("XQST0110", format!("the option {name} is declared twice")));
            } else if parameter == "parameter-document" {
                return Err(Error::new("XQST0119", "parameter documents are not read; declare each option"));
            } else if type_of(parameter).is_none_or(|kind| kind == Type::CharacterMap) {
                return Err(Error::new("XQST0109", format!("{name} is not an option that a prolog can set")));
            }
            self.set(parameter, value, &|prefix| statics.namespace(prefix).map(Str::from))?;
        }
        Ok(!given.is_empty())
    }

    /// The parameters that `fn:serialize` is given as a map.
    pub fn from_map(map: &Map) -> Result<Self> {
        let mut parameters = Self::default();
        for (key, value) in map.iter().filter(|(_, value)| !value.is_empty()) {
            let Some((name, kind)) = key.as_str().and_then(|name| Some((name, type_of(name)?))) else {
                continue;
            };
            let text = match (kind, value.single()) {
                (Type::Boolean, _) => options::one(name, value, AtomicType::Boolean)?.to_str(),
                (Type::Decimal, _) => options::one(name, value, AtomicType::Decimal)?.to_str(),
                (Type::Text, Some(Item::Atomic(Atomic::QName(method)))) if name.ends_with("method") => {
                    if method.uri().is_empty() {
                        method.local().into()
                    } else {
                        return Err(invalid(name, method.lexical()));
                    }
                }
                (Type::Text, _) => options::one(name, value, AtomicType::String)?.to_str(),
                (Type::Names, _) => {
                    parameters.names(name).extend(qnames(name, value)?);
                    continue;
                }
                (Type::CharacterMap, _) => {
                    parameters.map_characters(value)?;
                    continue;
                }
            };
            parameters.set(name, &text, &|_| None)?;
        }
        Ok(parameters)
    }

    fn map_characters(&mut self, value: &Sequence) -> Result<()> {
        let mistyped = || Error::new("XPTY0004", "use-character-maps must map strings to strings");
        let Some(Item::Map(map)) = value.single() else { return Err(mistyped()) };
        for (key, value) in map.iter() {
            let text =
                |atomic: &Atomic| atomic.as_text().filter(|_| !matches!(atomic, Atomic::Untyped(_))).cloned();
            let replacement = value.single().and_then(Item::as_atomic).and_then(text).ok_or_else(mistyped)?;
            let key = text(key).ok_or_else(mistyped)?;
            self.character_map
                .insert(key.parse().map_err(|_| invalid("use-character-maps", &key))?, replacement);
        }
        Ok(())
    }

    /// The parameters that `fn:serialize` is given as an element.
    pub fn from_element(root: &Node) -> Result<Self> {
        let (mut parameters, mut given) = (Self::default(), HashSet::default());
        attributes(root, [])?;
        for (name, element) in elements(root)? {
            if !given.insert(name.clone()) {
                return Err(Error::new("SEPM0019", format!("the parameter {name} is given twice")));
            }
            match (name.uri(), type_of(name.local())) {
                (ns::OUTPUT, Some(Type::CharacterMap)) => parameters.read_character_maps(&element)?,
                (ns::OUTPUT, Some(_)) => {
                    let [value] = attributes(&element, ["value"])?;
                    let scope = element.doc.in_scope_namespaces(element.id);
                    let resolve = |prefix: &str| {
                        let bound = scope.iter().find(|(bound, _)| *bound == prefix);
                        bound.map(|(_, uri)| Str::from(&**uri)).or_else(|| prefix.is_empty().then(Str::new))
                    };
                    let outcome = parameters.set(name.local(), &value, &resolve);
                    outcome.map_err(|error| {
                        if error.is("SEPM0016") { error.with_code("SEPM0017") } else { error }
                    })?;
                }
                (ns::OUTPUT | "", _) => return Err(misshapen(format!("{name} is not a parameter"))),
                _ => {}
            }
        }
        Ok(parameters)
    }

    fn read_character_maps(&mut self, maps: &Node) -> Result<()> {
        attributes(maps, [])?;
        for (name, element) in elements(maps)? {
            if (name.uri(), name.local()) != (ns::OUTPUT, "character-map") {
                return Err(misshapen(format!("expected output:character-map, found {name}")));
            }
            let [from, to] = attributes(&element, ["character", "map-string"])?;
            let from = from.parse().map_err(|_| misshapen(format!("{from:?} is not one character")))?;
            if self.character_map.insert(from, to).is_some() {
                return Err(Error::new("SEPM0018", format!("the character {from:?} is mapped twice")));
            }
        }
        Ok(())
    }

    fn names(&mut self, parameter: &str) -> &mut HashSet<Name> {
        match parameter {
            "cdata-section-elements" => &mut self.cdata_section_elements,
            _ => &mut self.suppress_indentation,
        }
    }

    /// Sets a parameter from its lexical form.
    fn set(&mut self, parameter: &str, text: &str, resolve: &dyn Fn(&str) -> Option<Str>) -> Result<()> {
        let token = text.trim_ascii();
        let invalid = || invalid(parameter, text);
        let flag = || match token {
            "yes" | "true" | "1" => Ok(true),
            "no" | "false" | "0" => Ok(false),
            _ => Err(invalid()),
        };
        let method = || match token.strip_prefix("Q{}").unwrap_or(token) {
            "xml" => Ok(Method::Xml),
            "xhtml" => Ok(Method::Xhtml),
            "html" => Ok(Method::Html),
            "text" => Ok(Method::Text),
            "json" if parameter == "method" => Ok(Method::Json),
            "adaptive" if parameter == "method" => Ok(Method::Adaptive),
            _ => Err(invalid()),
        };
        let unless_empty = (!text.is_empty()).then(|| Str::from(text));
        match parameter {
            "method" => self.method = method()?,
            "json-node-output-method" => self.json_node_output_method = method()?,
            "allow-duplicate-names" => self.allow_duplicate_names = flag()?,
            "byte-order-mark" => self.byte_order_mark = flag()?,
            "escape-uri-attributes" => self.keep_uri_attributes = !flag()?,
            "include-content-type" => self.omit_content_type = !flag()?,
            "indent" => self.indent = flag()?,
            "omit-xml-declaration" => self.xml_declaration = !flag()?,
            "undeclare-prefixes" => self.undeclare_prefixes = flag()?,
            "standalone" => self.standalone = if token == "omit" { None } else { Some(flag()?) },
            "doctype-public" if text.contains(['"', '<', '>', '&']) || !text.is_ascii() => {
                return Err(invalid());
            }
            "doctype-public" => self.doctype_public = unless_empty,
            "doctype-system" if text.contains('"') && text.contains('\'') => return Err(invalid()),
            "doctype-system" => self.doctype_system = unless_empty,
            "item-separator" => self.item_separator = Some(text.into()),
            "media-type" => self.media_type = Some(text.into()),
            "version" => self.version = Some(token.into()),
            "html-version" => self.html_version = Some(token.parse().map_err(|_| invalid())?),
            "normalization-form" if token == "none" => self.normalization_form = None,
            "normalization-form" => {
                let unknown =
                    || Error::new("SESU0011", format!("the normalization form {token:?} is not supported"));
                self.normalization_form = Some(Form::named(token).ok_or_else(unknown)?);
            }
            "encoding" => {
                let known = Encoding::for_label_no_replacement(token.as_bytes());
                let known =
                    known.ok_or_else(|| Error::new("SESU0007", format!("unknown encoding {token:?}")))?;
                (self.encoding, self.charset) = (Some(token.into()), Charset::of(known, token));
            }
            _ => {
                for word in token.split_ascii_whitespace() {
                    let name = match word.strip_prefix("Q{").and_then(|rest| rest.split_once('}')) {
                        Some((uri, local)) => Name::new("", uri, local),
                        None => {
                            let (prefix, local) = word.split_once(':').unwrap_or(("", word));
                            Name::new(prefix, &resolve(prefix).ok_or_else(invalid)?, local)
                        }
                    };
                    if !axml_xdm::lexical::is_ncname(name.local()) {
                        return Err(invalid());
                    }
                    self.names(parameter).insert(name);
                }
            }
        }
        Ok(())
    }
}

fn qnames(parameter: &str, value: &Sequence) -> Result<Vec<Name>> {
    let mut names = Vec::new();
    value.atomize_with(|atomic| match atomic {
        Atomic::QName(name) => {
            names.push(name);
            Ok(())
        }
        other => Err(Error::new("XPTY0004", format!("{parameter} takes QNames, not {}", other.kind()))),
    })?;
    Ok(names)
}

fn misshapen(cause: String) -> Error {
    Error::new("SEPM0017", format!("in the serialization parameters: {cause}"))
}

/// The child elements of an element that may hold no text.
fn elements(Node { doc, id }: &Node) -> Result<Vec<(Name, Node)>> {
    let mut found = Vec::new();
    for child in doc.children(*id, &ANY) {
        match (doc.kind(child), doc.name(child)) {
            (Kind::Element, Some(name)) => found.push((name, Node { doc: doc.clone(), id: child })),
            (Kind::Text, _) if !doc.string_value(child).trim_ascii().is_empty() => {
                return Err(misshapen("text stands between the parameters".into()));
            }
            _ => {}
        }
    }
    Ok(found)
}

/// The values of the attributes that an element must have. Any other must be in a foreign namespace.
fn attributes<const N: usize>(Node { doc, id }: &Node, wanted: [&str; N]) -> Result<[Str; N]> {
    let mut values = [const { None }; N];
    for attribute in doc.attributes(*id, &ANY) {
        let Some(name) = doc.name(attribute).filter(|name| matches!(name.uri(), "" | ns::OUTPUT)) else {
            continue;
        };
        let index = wanted.iter().position(|wanted| *wanted == name.local() && name.uri().is_empty());
        let index = index.ok_or_else(|| misshapen(format!("unknown attribute {name}")))?;
        values[index] = Some(Str::from(&*doc.string_value(attribute)));
    }
    match values.iter().position(Option::is_none) {
        Some(index) => Err(misshapen(format!("{} has no {} attribute", doc.local_name(*id), wanted[index]))),
        None => Ok(values.map(Option::unwrap_or_default)),
    }
}
