//! The rules of XQuery Update on where an updating expression may stand.

use axml_xdm::{Error, Result, ns, recurse};

use crate::{Callee, Clause, Expr, ExprKind, Module};

/// What an expression yields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Category {
    /// Neither a value nor updates: `()` or an error.
    Vacuous,
    Simple,
    Updating,
}

/// Checks the whole module, and says whether its body is updating.
pub(crate) fn check(module: &Module) -> Result<bool> {
    for function in &module.functions {
        match function.updating {
            true => expect_updates(module, &function.lambda.body, "the body of an updating function")?,
            false => expect_simple(module, &function.lambda.body).map_err(|error| {
                error.with_hint("a function that updates is declared `declare updating function`")
            })?,
        }
    }
    let values = module.globals.iter().filter_map(|global| global.value.as_ref());
    values.chain(&module.context_item.value).try_for_each(|value| expect_simple(module, value))?;
    Ok(category(module, &module.body)? == Category::Updating)
}

fn expect_simple(module: &Module, expr: &Expr) -> Result<()> {
    match category(module, expr)? {
        Category::Updating => Err(misplaced("a value is needed here, not an update", expr)),
        _ => Ok(()),
    }
}

fn expect_updates(module: &Module, expr: &Expr, what: &str) -> Result<()> {
    match category(module, expr)? {
        Category::Simple => {
            Err(Error::new("XUST0002", format!("{what} must be an update")).at(expr.span.clone()))
        }
        _ => Ok(()),
    }
}

fn misplaced(message: &str, expr: &Expr) -> Error {
    Error::new("XUST0001", message).at(expr.span.clone())
}

fn category(module: &Module, expr: &Expr) -> Result<Category> {
    recurse(|| {
        let (operands, branches): (Vec<&Expr>, Vec<&Expr>) = match &expr.kind {
            ExprKind::Sequence(_) | ExprKind::Try { .. } => (Vec::new(), expr.children()),
            ExprKind::If(test, then, otherwise) => (vec![test], vec![then, otherwise]),
            ExprKind::Flwor { clauses, ret } => {
                (clauses.iter().flat_map(Clause::children).collect(), vec![ret])
            }
            ExprKind::Typeswitch { operand, cases } => {
                (vec![operand], cases.iter().map(|case| &case.body).collect())
            }
            ExprKind::Switch { operand, cases, default } => (
                cases.iter().flat_map(|case| &case.values).chain([&**operand]).collect(),
                cases.iter().map(|case| &case.body).chain([&**default]).collect(),
            ),
            ExprKind::Copy { copies, modify, ret } => {
                copies.iter().try_for_each(|(_, source)| expect_simple(module, source))?;
                expect_updates(module, modify, "a `modify` clause")?;
                return expect_simple(module, ret).map(|()| Category::Simple);
            }
            _ => return leaf(module, expr),
        };
        operands.into_iter().try_for_each(|operand| expect_simple(module, operand))?;
        branches.into_iter().try_fold(Category::Vacuous, |so_far, branch| {
            match (so_far, category(module, branch)?) {
                (Category::Simple, Category::Updating) | (Category::Updating, Category::Simple) => {
                    Err(misplaced("updates and values cannot be mixed", branch))
                }
                (_, this) => Ok(so_far.max(this)),
            }
        })
    })
}

/// The category of an expression whose operands must all be simple.
fn leaf(module: &Module, expr: &Expr) -> Result<Category> {
    expr.children().into_iter().try_for_each(|child| expect_simple(module, child))?;
    Ok(match &expr.kind {
        ExprKind::Update(_) => Category::Updating,
        ExprKind::Call(Callee::User(id), _) if module.function(*id).updating => Category::Updating,
        ExprKind::FunctionRef(Callee::User(id), _) if module.function(*id).updating => {
            return Err(misplaced("an updating function cannot be used as a value", expr));
        }
        _ if expr.as_call(ns::FN, "error").is_some() => Category::Vacuous,
        _ => Category::Simple,
    })
}
