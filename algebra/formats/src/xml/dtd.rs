//! The DOCTYPE and its internal subset. Every declaration is checked; entities and attribute lists are kept.

use std::sync::Arc;

use foldhash::HashMap;

use super::cursor::{Cursor, Fault, Reference, Result};
use super::entities::{Entities, Entity};

/// The declared type of an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum AttributeType {
    #[default]
    CData,
    Id,
    /// `IDREF` or `IDREFS`.
    IdRef,
    /// Any other type. Spaces collapse in all but `CData`.
    Tokens,
}

/// What the DTD says about the attributes of one element.
#[derive(Default)]
pub(super) struct AttributeList {
    pub types: HashMap<Box<str>, AttributeType>,
    pub defaults: Vec<(Box<str>, Box<str>)>,
}

/// Reads the `<!DOCTYPE ...>` that is all that is left at the cursor, and returns the attribute lists by element.
pub(super) fn parse(
    mut cursor: Cursor<'_>,
    standalone: bool,
    entities: &mut Entities,
) -> Result<HashMap<Box<str>, AttributeList>> {
    let mut subset = Subset {
        entities,
        standalone,
        parameters: HashMap::default(),
        attributes: HashMap::default(),
        skipped_file: false,
    };
    cursor.expect("<!DOCTYPE")?;
    cursor.space()?;
    cursor.name()?;
    if cursor.skip_space() && !matches!(cursor.peek(), Some(b'[' | b'>')) {
        external_id(&mut cursor, false)?;
        subset.entities.declared_elsewhere = !standalone;
        cursor.skip_space();
    }
    if cursor.eat("[") {
        subset.declarations(&mut cursor)?;
        cursor.expect("]")?;
        cursor.skip_space();
    }
    cursor.expect(">")?;
    if cursor.peek().is_some() {
        Err(cursor.expected("the end of the DOCTYPE"))
    } else {
        Ok(subset.attributes)
    }
}

struct Subset<'e> {
    entities: &'e mut Entities,
    standalone: bool,
    parameters: HashMap<Box<str>, Entity>,
    attributes: HashMap<Box<str>, AttributeList>,
    /// A parameter entity was not read. It might have overridden later attribute lists, so they do not count.
    skipped_file: bool,
}

impl Subset<'_> {
    /// Reads up to a `]` or the end.
    fn declarations(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        loop {
            cursor.skip_space();
            if matches!(cursor.peek(), None | Some(b']')) {
                return Ok(());
            } else if cursor.eat("%") {
                self.parameter_reference(cursor)?;
            } else if cursor.eat("<!--") {
                cursor.comment()?;
            } else if cursor.eat("<?") {
                cursor.pi()?;
            } else {
                self.declaration(cursor)?;
            }
        }
    }

    fn declaration(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let at = cursor.at;
        let keyword = if cursor.eat("<!") { cursor.take_while(|byte| byte.is_ascii_uppercase()) } else { "" };
        let spaced = cursor.skip_space();
        match keyword {
            "ELEMENT" if spaced => element(cursor)?,
            "ATTLIST" if spaced => self.attribute_list(cursor)?,
            "ENTITY" if spaced => self.entity(cursor)?,
            "NOTATION" if spaced => {
                cursor.plain_name()?;
                cursor.space()?;
                external_id(cursor, true)?;
            }
            _ => {
                return Err(Fault::new(
                    at,
                    "expected <!ELEMENT, <!ATTLIST, <!ENTITY or <!NOTATION, and a space",
                ));
            }
        }
        cursor.skip_space();
        cursor.expect(">")
    }

    fn parameter_reference(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let at = cursor.at - 1;
        let name = cursor.plain_name()?;
        cursor.expect(";")?;
        match self.parameters.get(name).cloned() {
            Some(Entity::Internal(text)) => {
                self.entities.enter(name, &text, at)?;
                let mut inner = Cursor { text: &text, at: 0 };
                let outcome = self.declarations(&mut inner).and_then(|()| match inner.peek() {
                    Some(_) => Err(inner.expected("a declaration")),
                    None => Ok(()),
                });
                return self.entities.leave(name, at, outcome);
            }
            None if self.standalone => {
                return Err(Fault::new(at, format!("the entity %{name}; is not declared")));
            }
            _ if self.standalone => {}
            _ => (self.skipped_file, self.entities.declared_elsewhere) = (true, true),
        }
        Ok(())
    }

    fn entity(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let parameter = cursor.eat("%");
        if parameter {
            cursor.space()?;
        }
        let name = cursor.plain_name()?;
        cursor.space()?;
        let entity = if matches!(cursor.peek(), Some(b'"' | b'\'')) {
            Entity::Internal(entity_value(cursor.quoted()?)?)
        } else {
            external_id(cursor, false)?;
            if cursor.skip_space() && !parameter && cursor.eat("NDATA") {
                cursor.space()?;
                cursor.plain_name()?;
                Entity::Unparsed
            } else {
                Entity::External
            }
        };
        let table = if parameter { &mut self.parameters } else { &mut self.entities.general };
        table.entry(name.into()).or_insert(entity);
        Ok(())
    }

    fn attribute_list(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let list = self.attributes.entry(cursor.name()?.into()).or_default();
        while cursor.skip_space() && cursor.peek() != Some(b'>') {
            let name = cursor.name()?;
            cursor.space()?;
            let kind = attribute_type(cursor)?;
            cursor.space()?;
            let mut default = None;
            if !(cursor.eat("#REQUIRED") || cursor.eat("#IMPLIED")) {
                if cursor.eat("#FIXED") {
                    cursor.space()?;
                }
                let value = default.insert(String::new());
                self.entities.attribute_value(cursor.quoted()?, kind != AttributeType::CData, value)?;
            }
            if !self.skipped_file && !list.types.contains_key(name) {
                list.types.insert(name.into(), kind);
                list.defaults.extend(default.map(|value| (name.into(), value.into())));
            }
        }
        Ok(())
    }
}

/// Character references are replaced now, and entity references when the entity is used.
fn entity_value(mut cursor: Cursor<'_>) -> Result<Arc<str>> {
    let mut text = String::new();
    loop {
        text.push_str(cursor.take_while(|byte| byte != b'&' && byte != b'%'));
        let at = cursor.at;
        match cursor.peek() {
            None => return Ok(text.into()),
            Some(b'%') => return Err(Fault::new(at, "an entity's value may not hold '%' here; write &#37;")),
            Some(_) => match cursor.reference()? {
                Reference::Char(c) => text.push(c),
                Reference::Entity(_) => text.push_str(&cursor.text[at..cursor.at]),
            },
        }
    }
}

/// `SYSTEM` or `PUBLIC` and their literals. Only a notation may stop after the public one.
fn external_id(cursor: &mut Cursor<'_>, notation: bool) -> Result<()> {
    if cursor.eat("PUBLIC") {
        cursor.space()?;
        let mut id = cursor.quoted()?;
        id.take_while(|byte| byte.is_ascii_alphanumeric() || b" \r\n-'()+,./:=?;!*#@$_%".contains(&byte));
        if id.peek().is_some() {
            return Err(id.expected("a character of a public identifier"));
        }
        if notation && cursor.rest().trim_ascii_start().starts_with('>') {
            return Ok(());
        }
    } else if !cursor.eat("SYSTEM") {
        return Err(cursor.expected("SYSTEM or PUBLIC"));
    }
    cursor.space()?;
    cursor.quoted().map(drop)
}

fn attribute_type(cursor: &mut Cursor<'_>) -> Result<AttributeType> {
    let at = cursor.at;
    let member = match cursor.take_while(|byte| byte.is_ascii_uppercase()) {
        "CDATA" => return Ok(AttributeType::CData),
        "ID" => return Ok(AttributeType::Id),
        "IDREF" | "IDREFS" => return Ok(AttributeType::IdRef),
        "ENTITY" | "ENTITIES" | "NMTOKEN" | "NMTOKENS" => return Ok(AttributeType::Tokens),
        "NOTATION" => cursor.space().map(|()| Cursor::name as fn(&mut _) -> _)?,
        "" if cursor.peek() == Some(b'(') => Cursor::name_token,
        _ => return Err(Fault::new(at, "expected an attribute type, such as CDATA")),
    };
    cursor.expect("(")?;
    cursor.skip_space();
    member(cursor)?;
    alternatives(cursor, member).map(|_| AttributeType::Tokens)
}

/// Reads `| a | b )`, and tells whether there was any member.
fn alternatives<'a>(cursor: &mut Cursor<'a>, member: fn(&mut Cursor<'a>) -> Result<&'a str>) -> Result<bool> {
    let mut any = false;
    loop {
        cursor.skip_space();
        if !cursor.eat("|") {
            return cursor.expect(")").map(|()| any);
        }
        cursor.skip_space();
        member(cursor)?;
        any = true;
    }
}

fn element(cursor: &mut Cursor<'_>) -> Result<()> {
    cursor.name()?;
    cursor.space()?;
    if cursor.eat("EMPTY") || cursor.eat("ANY") {
        return Ok(());
    }
    cursor.expect("(")?;
    cursor.skip_space();
    if !cursor.eat("#PCDATA") {
        return children(cursor);
    }
    let mixed = alternatives(cursor, Cursor::name)?;
    if cursor.eat("*") || !mixed { Ok(()) } else { Err(cursor.expected("'*'")) }
}

/// A content model after its first `(`. The stack holds each open group's separator, once it is known.
fn children(cursor: &mut Cursor<'_>) -> Result<()> {
    let mut groups = vec![None];
    loop {
        cursor.skip_space();
        if cursor.eat("(") {
            groups.push(None);
            continue;
        }
        cursor.name()?;
        loop {
            cursor.at += usize::from(matches!(cursor.peek(), Some(b'?' | b'*' | b'+')));
            let Some(separator) = groups.last_mut() else { return Ok(()) };
            cursor.skip_space();
            match cursor.peek() {
                Some(next @ (b'|' | b',')) if *separator.get_or_insert(next) == next => break cursor.at += 1,
                _ => cursor.expect(")")?,
            }
            groups.pop();
        }
    }
}
