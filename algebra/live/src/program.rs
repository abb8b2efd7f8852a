//! Pieces of a query, as text that can travel and as code that adds its rows to a bag.

use std::sync::Arc;

use axml_syntax::{Expr, Module, VarId, free_name, print_expr};
use axml_tree::Name;
use axml_xdm::{Item, Moment, Result, Sequence};
use axml_xquery::{Control, Host, Inputs, Options, Output, Query, check};
use serde::{Deserialize, Serialize};

use crate::{Bag, Shape};

struct Clock(Moment);

impl Host for Clock {
    fn now(&self) -> Moment {
        self.0
    }
}

/// What every piece of one query is run with. It reaches no document, and `now` gives the timezone.
pub fn inputs(variables: Vec<(Name, Sequence)>, now: Moment, control: Control) -> Inputs {
    Inputs { host: Arc::new(Clock(now)), context: None, variables, control }
}

/// Gathers a result as rows.
pub struct Collector<'a> {
    /// Where the rows go.
    pub bag: &'a mut Bag,
    /// How items become rows.
    pub shape: Shape,
    /// What each adds to its row's count.
    pub count: i64,
}

impl Output for Collector<'_> {
    fn item(&mut self, item: Item) -> Result<()> {
        self.shape.rows(&item)?.into_iter().for_each(|row| self.bag.add(row, self.count));
        Ok(())
    }
}

/// A query with parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Text {
    query: String,
    parameters: Vec<Name>,
    shape: Shape,
}

impl Text {
    pub fn new(module: &Module, body: &Expr, parameters: &[VarId], shape: Shape) -> Self {
        let parameters = parameters.iter().map(|id| free_name(module, *id)).collect();
        Self { query: print_expr(module, body), parameters, shape }
    }

    pub fn compile(&self) -> Result<Program> {
        let module = check(&self.query, &Options { fragment: true, ..Options::default() })?;
        Ok(Program {
            query: Query::compile(&module)?,
            parameters: self.parameters.clone(),
            shape: self.shape,
        })
    }
}

pub(crate) struct Program {
    query: Query,
    parameters: Vec<Name>,
    shape: Shape,
}

impl Program {
    /// Adds each row of the result `count` times.
    pub fn run(&self, inputs: &Inputs, arguments: Vec<Sequence>, count: i64, bag: &mut Bag) -> Result<()> {
        let mut inputs = inputs.clone();
        inputs.variables.extend(self.parameters.iter().cloned().zip(arguments));
        self.query.run(inputs, &mut Collector { bag, shape: self.shape, count })
    }
}
