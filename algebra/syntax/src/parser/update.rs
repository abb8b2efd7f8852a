//! The expressions of XQuery Update.

use axml_xdm::Result;

use super::Parser;
use crate::{ExprKind, InsertAt, Update};

impl Parser<'_> {
    pub(super) fn update(&mut self) -> Result<ExprKind> {
        self.program.has_updates = true;
        let verb = self.ncname()?;
        let of_value = self.eat_words(&["value", "of"]);
        if of_value || !self.eat_word("nodes") {
            self.expect_word("node")?;
        }
        let first = self.single()?;
        let update = match verb {
            "insert" => Update::Insert { source: first, at: self.insert_at()?, target: self.single()? },
            "delete" => Update::Delete { target: first },
            "rename" => Update::Rename { target: first, name: self.after("as")? },
            _ if of_value => Update::ReplaceValue { target: first, with: self.after("with")? },
            _ => Update::Replace { target: first, with: self.after("with")? },
        };
        Ok(ExprKind::Update(update.into()))
    }

    fn insert_at(&mut self) -> Result<InsertAt> {
        if self.eat_word("as") {
            let first = self.either("first", "last")?;
            self.expect_word("into")?;
            return Ok(if first { InsertAt::First } else { InsertAt::Last });
        }
        let places = [("into", InsertAt::Into), ("before", InsertAt::Before), ("after", InsertAt::After)];
        let place = places.into_iter().find(|(word, _)| self.eat_word(word));
        place
            .map(|(_, at)| at)
            .ok_or_else(|| self.expected("`into`, `as first into`, `as last into`, `before` or `after`"))
    }

    pub(super) fn copy(&mut self) -> Result<ExprKind> {
        self.program.has_updates = true;
        self.expect_word("copy")?;
        let copies = self.commas(|parser| {
            let (name, source) = (parser.var_name()?, parser.assigned()?);
            Ok((parser.bind(name), source))
        })?;
        Ok(ExprKind::Copy { copies, modify: self.after("modify")?.into(), ret: self.after("return")?.into() })
    }
}
