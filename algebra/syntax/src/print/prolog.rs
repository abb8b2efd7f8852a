//! The declarations that a printed expression depends on.

use std::collections::BTreeSet;
use std::sync::Arc;

use axml_xdm::{Collation, DecimalFormat, StaticContext};

use super::Printer;
use crate::parser::{PREDECLARED, symbols};
use crate::{Callee, Expr, ExprKind, Module, Settings};

/// The indexes of the declarations to print.
#[derive(Default)]
pub(super) struct Needs {
    globals: BTreeSet<usize>,
    functions: BTreeSet<usize>,
    context_item: bool,
}

impl Needs {
    pub(super) fn all(module: &Module) -> Self {
        let (globals, functions) =
            ((0..module.globals.len()).collect(), (0..module.functions.len()).collect());
        Needs { globals, functions, context_item: true }
    }

    /// What `expr` reaches. The focus of `expr` itself is the caller's to supply.
    pub(super) fn of(module: &Module, expr: &Expr) -> Self {
        let mut needs = Needs::default();
        let mut pending = vec![expr];
        while let Some(root) = pending.pop() {
            for expr in root.walk() {
                let functions = match &expr.kind {
                    ExprKind::Global(id) if needs.globals.insert(id.0 as usize) => {
                        let value = module.global(*id).value.as_ref();
                        pending.extend(value);
                        if value.is_some_and(Expr::uses_focus)
                            && !std::mem::replace(&mut needs.context_item, true)
                        {
                            pending.extend(&module.context_item.value);
                        }
                        continue;
                    }
                    ExprKind::Call(Callee::User(id), _) | ExprKind::FunctionRef(Callee::User(id), _) => {
                        id.0 as usize..id.0 as usize + 1
                    }
                    _ if expr
                        .standard_function()
                        .is_some_and(|(name, _)| name.local() == "function-lookup") =>
                    {
                        0..module.functions.len()
                    }
                    _ => continue,
                };
                let new = functions.filter(|&index| needs.functions.insert(index));
                pending.extend(new.map(|index| &module.functions[index].lambda.body));
            }
        }
        needs
    }
}

impl Printer<'_> {
    /// One prolog for each module's settings, and last that for the body, which has `main`.
    pub(super) fn prolog(&mut self, needs: &Needs, main: &Arc<Settings>) {
        let module = self.module;
        let globals = needs.globals.iter().map(|&index| &module.globals[index].settings);
        let mut others: Vec<&Arc<Settings>> = Vec::new();
        for settings in globals.chain(needs.functions.iter().map(|&index| &module.functions[index].settings))
        {
            if !others.iter().chain([&main]).any(|known| Arc::ptr_eq(known, settings)) {
                others.push(settings);
            }
        }
        for settings in others {
            self.declarations(needs, settings).put("declare axml:next;\n");
        }
        let context = Some(&module.context_item).filter(|_| needs.context_item);
        for ty in context.iter().flat_map(|context| context.types.iter().skip(1)) {
            self.scope = StaticContext::default();
            self.put("declare context item").declared(Some(ty)).put(" external;\ndeclare axml:next;\n");
        }
        self.declarations(needs, main);
        if let Some(context) = context.filter(|context| context.value.is_some() || !context.types.is_empty())
        {
            self.put("declare context item").declared(context.types.first());
            self.initialiser(!context.fixed, context.value.as_ref());
        }
    }

    fn initialiser(&mut self, external: bool, value: Option<&Expr>) {
        self.put(if external { " external" } else { "" });
        self.each(value, "", |out, value| out.put(" := ").single(value)).put(";\n");
    }

    /// The settings, and the needed declarations that have them.
    fn declarations(&mut self, needs: &Needs, settings: &Arc<Settings>) -> &mut Self {
        let module = self.module;
        self.settings(settings);
        for &index in
            needs.globals.iter().filter(|&&index| Arc::ptr_eq(&module.globals[index].settings, settings))
        {
            let (global, name) = (&module.globals[index], self.global_names[index].clone());
            self.put("declare variable $").name_in("", &name).declared(global.ty.as_ref());
            self.initialiser(global.external, global.value.as_ref());
        }
        for &index in
            needs.functions.iter().filter(|&&index| Arc::ptr_eq(&module.functions[index].settings, settings))
        {
            let (function, name) = (&module.functions[index], self.function_names[index].clone());
            self.put(match (function.updating, function.visible) {
                (true, _) => "declare updating function ",
                (false, true) => "declare function ",
                (false, false) => "declare %private function ",
            });
            self.eqname(&name).lambda(&function.lambda).put(";\n");
        }
        self
    }

    fn settings(&mut self, settings: &Settings) {
        let statics = &*settings.statics;
        self.scope = statics.clone();
        let mut seen = foldhash::HashSet::default();
        let current: Vec<_> =
            statics.namespaces.iter().rev().filter(|(prefix, _)| seen.insert(prefix)).collect();
        for (prefix, uri) in current.into_iter().rev() {
            if prefix != "xml" && !PREDECLARED.contains(&(prefix, uri)) {
                self.put("declare namespace ").put(prefix).put(" = ").string(uri).put(";\n");
            }
        }
        let default_namespace =
            Some(statics.default_element_namespace.as_str()).filter(|uri| !uri.is_empty());
        let collation = Some(&statics.default_collation).filter(|collation| !collation.is_codepoint());
        for (setting, uri) in [
            ("default element namespace", default_namespace),
            ("base-uri", statics.base_uri.as_deref()),
            ("default collation", collation.map(Collation::uri)),
        ] {
            self.each(uri, "", |out, uri| out.put("declare ").put(setting).put(" ").string(uri).put(";\n"));
        }
        if !settings.preserve_namespaces || !settings.inherit_namespaces {
            self.put("declare copy-namespaces ").put(if settings.preserve_namespaces { "" } else { "no-" });
            self.put("preserve, ")
                .put(if settings.inherit_namespaces { "" } else { "no-" })
                .put("inherit;\n");
        }
        self.put(if settings.preserve_types { "declare construction preserve;\n" } else { "" });
        for (name, format) in &statics.decimal_formats {
            match name {
                Some(name) => self.put("declare decimal-format ").name_in("", name),
                None => self.put("declare default decimal-format"),
            };
            for (property, symbol) in symbols(&mut DecimalFormat::clone(format)) {
                self.put(" ").put(property).put(" = ").string(&symbol.to_string());
            }
            self.put(" infinity = ").string(&format.infinity).put(" NaN = ").string(&format.nan).put(";\n");
        }
    }
}
