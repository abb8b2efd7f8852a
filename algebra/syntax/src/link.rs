//! Joins each use of a prolog's variable or function to its declaration.

use std::sync::Arc;

use axml_tree::Name;
use axml_xdm::{AtomicType, Error, Result, ns, recurse};
use foldhash::HashMap;

use crate::program::{Declared, MAIN, Program, Reference, Unit, UnitId};
use crate::{Callee, Expr, ExprKind, Global, Library, Module, Options, Settings, suggest, updating};

/// A declaration as look-up sees it.
#[derive(Clone, Copy)]
struct Entry {
    index: u32,
    unit: UnitId,
    private: bool,
}

struct Linker<'a> {
    units: &'a [Unit],
    references: &'a [Reference],
    /// By name and, for a function, arity.
    entries: HashMap<(Name, Option<usize>), Vec<Entry>>,
    library: &'a dyn Library,
    /// The caller's variables, and those of them that turn out to be used, which follow the declared.
    offered: &'a [Name],
    supplied: Vec<Name>,
    declared_globals: usize,
}

pub(crate) fn link(
    program: Program,
    mut body: Expr,
    settings: Arc<Settings>,
    options: &Options,
    library: &dyn Library,
) -> Result<Module> {
    let Program { units, mut globals, mut functions, references, var_names, mut context_item, .. } = program;
    let mut linker = Linker {
        units: &units,
        references: &references,
        entries: HashMap::default(),
        library,
        offered: &options.variables,
        supplied: Vec::new(),
        declared_globals: globals.len(),
    };
    for (index, global) in globals.iter().enumerate() {
        linker.enter(index, global, &global.value.name, None)?;
    }
    for (index, function) in functions.iter_mut().enumerate() {
        let entry =
            linker.enter(index, function, &function.value.name, Some(function.value.lambda.params.len()))?;
        function.value.visible &= linker.sees(MAIN, entry) && !function.value.updating;
    }
    if !references.is_empty() {
        for (index, global) in globals.iter_mut().enumerate() {
            global.value.value.iter_mut().try_for_each(|value| linker.resolve(value, Some(index as u32)))?;
        }
        let bodies = functions.iter_mut().map(|function| &mut function.value.lambda.body);
        bodies
            .chain(&mut context_item.value)
            .chain([&mut body])
            .try_for_each(|expr| linker.resolve(expr, None))?;
    }
    let supplied = linker.supplied.into_iter().map(|name| Global {
        name,
        ty: None,
        external: true,
        value: None,
        settings: settings.clone(),
        span: 0..0,
    });
    let mut module = Module {
        body,
        globals: globals.into_iter().map(|global| global.value).chain(supplied).collect(),
        functions: functions.into_iter().map(|function| function.value).collect(),
        settings,
        var_names,
        context_item,
        options: program.options,
        updating: false,
    };
    if program.has_updates {
        module.updating = updating::check(&module)?;
    }
    Ok(module)
}

impl Linker<'_> {
    fn sees(&self, unit: UnitId, entry: Entry) -> bool {
        let imported = |namespace| self.units[unit].imports.contains(namespace);
        unit == entry.unit
            || !entry.private && self.units[entry.unit].namespace.as_ref().is_some_and(imported)
    }

    /// Adds a declaration, unless some module would then see two of its name.
    fn enter<T>(
        &mut self,
        index: usize,
        declared: &Declared<T>,
        name: &Name,
        arity: Option<usize>,
    ) -> Result<Entry> {
        let entry = Entry { index: index as u32, unit: declared.unit, private: declared.private };
        let key = (name.clone(), arity);
        let clashes = |other: &Entry| {
            (0..self.units.len()).any(|unit| self.sees(unit, entry) && self.sees(unit, *other))
        };
        if self.entries.get(&key).is_some_and(|others| others.iter().any(clashes)) {
            let error = match arity {
                Some(arity) => {
                    Error::new("XQST0034", format!("the function {name}#{arity} is declared twice"))
                }
                None => Error::new("XQST0049", format!("the variable ${name} is declared twice")),
            };
            return Err(self.units[declared.unit].place(error.at(declared.place.clone())));
        }
        self.entries.entry(key).or_default().push(entry);
        Ok(entry)
    }

    /// Replaces the ids of references by those of declarations. A variable's initialiser cannot
    /// see the variable, which is `within`.
    fn resolve(&mut self, expr: &mut Expr, within: Option<u32>) -> Result<()> {
        match &mut expr.kind {
            ExprKind::Global(id) => id.0 = self.find(id.0, within)?,
            ExprKind::Call(Callee::User(id), _) | ExprKind::FunctionRef(Callee::User(id), _) => {
                id.0 = self.find(id.0, None)?;
            }
            _ => {}
        }
        recurse(|| expr.children_mut().into_iter().try_for_each(|child| self.resolve(child, within)))
    }

    fn find(&mut self, reference: u32, within: Option<u32>) -> Result<u32> {
        let reference = &self.references[reference as usize];
        let Reference { name, arity, unit, .. } = reference;
        let candidates = self.entries.get(&(name.clone(), *arity)).map_or(&[][..], Vec::as_slice);
        let error = match (candidates.iter().find(|entry| self.sees(*unit, **entry)), arity) {
            (Some(entry), _) if Some(entry.index) != within => return Ok(entry.index),
            (Some(_), _) => Error::new("XPST0008", format!("the variable ${name} is used in its own value")),
            (None, None) if *unit == MAIN && self.offered.contains(name) => {
                let known = self.supplied.iter().position(|supplied| supplied == name);
                let index = known.unwrap_or(self.supplied.len());
                self.supplied.extend(known.is_none().then(|| name.clone()));
                return Ok((self.declared_globals + index) as u32);
            }
            (None, _) => {
                let (error, hint) = match arity {
                    Some(arity) => self.no_function(reference, *arity),
                    None => self.no_variable(reference),
                };
                let hidden = candidates.first().map(|entry| match entry.private {
                    true => "it is private to its module".to_owned(),
                    false => format!("import the module {:?} here too", name.uri()),
                });
                hidden.or(hint).into_iter().fold(error, Error::with_hint)
            }
        };
        Err(self.units[*unit].place(error.at(reference.span.clone())))
    }

    /// What a module can name, in a fixed order.
    fn seen_by(&self, unit: UnitId) -> impl Iterator<Item = &(Name, Option<usize>)> {
        let seen =
            self.entries.iter().filter(|(_, entries)| entries.iter().any(|entry| self.sees(unit, *entry)));
        let mut keys: Vec<_> = seen.map(|(key, _)| key).collect();
        keys.sort();
        keys.into_iter()
    }

    fn no_variable(&self, reference: &Reference) -> (Error, Option<String>) {
        let globals = self.seen_by(reference.unit).filter(|(_, arity)| arity.is_none()).map(|(name, _)| name);
        let mut known: Vec<String> = reference.near_local.iter().map(ToString::to_string).collect();
        known.extend(globals.chain(self.offered).map(Name::to_string));
        let written = reference.name.to_string();
        let hint = suggest(&written, known.iter().map(String::as_str))
            .map(|near| format!("did you mean `${near}`?"));
        (Error::new("XPST0008", format!("there is no variable ${written}")), hint)
    }

    fn no_function(&self, reference: &Reference, arity: usize) -> (Error, Option<String>) {
        let name = &reference.name;
        let mut known = self.library.all();
        known
            .extend(self.seen_by(reference.unit).filter_map(|(name, arity)| Some((name.clone(), (*arity)?))));
        let constructor = AtomicType::from_local(name.local()).filter(|ty| !ty.is_abstract());
        known.extend(constructor.map(|ty| (ty.name(), 1)));
        let arities: Vec<_> =
            known.iter().filter(|(known, _)| known == name).map(|(_, n)| n.to_string()).collect();
        if !arities.is_empty() {
            let plural = if arities == ["1"] { "" } else { "s" };
            let more = if self.library.contains(name, crate::MAX_ARITY) { " or more" } else { "" };
            let message =
                format!("{name} takes {}{more} argument{plural}, not {arity}", arities.join(" or "));
            return (Error::new("XPST0017", message), None);
        }
        // The right name in the wrong namespace is likelier than a misspelling.
        known.sort_by_key(|(known, takes)| (known.uri() != name.uri(), *takes != arity));
        let exact = known.iter().find(|(known, _)| known.local() == name.local());
        let near = suggest(name.local(), known.iter().map(|(known, _)| known.local()));
        let hint =
            exact.or_else(|| known.iter().find(|(known, _)| Some(known.local()) == near)).map(|(near, _)| {
                match near.uri() == ns::FN && name.uri() == ns::FN && name.prefix().is_empty() {
                    true => format!("did you mean `{}`?", near.local()),
                    false => format!("did you mean `{near}`?"),
                }
            });
        (Error::new("XPST0017", format!("there is no function {name}#{arity}")), hint)
    }
}
