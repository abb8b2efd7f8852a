//! Pieces of a query, as text that can travel and as code that adds its rows to a bag.

use std::sync::Arc;

use axml_syntax::{Expr, Module, VarId, free_name, print_expr};
use axml_tree::Name;
use axml_xdm::{Item, Moment, Result, Sequence};
use axml_xquery::{Control, Host, Inputs, Options, Output, Query, check};
use serde::{Deserialize, Serialize};

use crate::{Bag, Cell, Shape, carry};

struct Clock(Moment);

impl Host for Clock {
    fn now(&self) -> Moment {
        self.0
    }
}

/// What every piece of one query is run with. It reaches no document, and `now` gives the timezone.
pub fn inputs(now: Moment, control: Control) -> Inputs {
    Inputs { host: Arc::new(Clock(now)), control, ..Inputs::default() }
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

/// The values of external variables.
pub(crate) type Values = Arc<[(Name, Vec<Cell>)]>;

/// A query with parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Text {
    query: String,
    values: Values,
    parameters: Vec<Name>,
    shape: Shape,
}

impl Text {
    pub fn new(module: &Module, values: &Values, body: &Expr, parameters: &[VarId], shape: Shape) -> Self {
        let parameters = parameters.iter().map(|id| free_name(module, *id)).collect();
        Self { query: print_expr(module, body), values: values.clone(), parameters, shape }
    }

    /// The query that gives its one parameter.
    pub fn identity() -> Self {
        let (query, parameters) =
            ("declare variable $all external; $all".into(), vec![Name::local_only("all")]);
        Self { query, values: Values::default(), parameters, shape: Shape::Carried }
    }

    pub fn compile(&self) -> Result<Program> {
        let module = check(&self.query, &Options { fragment: true, ..Options::default() })?;
        let used =
            self.values.iter().filter(|(name, _)| module.globals.iter().any(|global| global.name == *name));
        let values = used.map(|(name, cells)| Ok((name.clone(), carry::items_apart(cells.iter())?)));
        Ok(Program {
            values: values.collect::<Result<_>>()?,
            query: Query::compile(&module)?,
            parameters: self.parameters.clone(),
            shape: self.shape,
        })
    }
}

pub(crate) struct Program {
    query: Query,
    values: Vec<(Name, Sequence)>,
    parameters: Vec<Name>,
    shape: Shape,
}

impl Program {
    /// Adds each row of the result `count` times.
    pub fn run(&self, inputs: &Inputs, arguments: Vec<Sequence>, count: i64, bag: &mut Bag) -> Result<()> {
        self.query.run(self.bind(inputs, arguments), &mut Collector { bag, shape: self.shape, count })
    }

    pub fn evaluate(&self, inputs: &Inputs, arguments: Vec<Sequence>) -> Result<Sequence> {
        self.query.evaluate(self.bind(inputs, arguments))
    }

    fn bind(&self, inputs: &Inputs, arguments: Vec<Sequence>) -> Inputs {
        let variables = self.values.iter().cloned().chain(self.parameters.iter().cloned().zip(arguments));
        Inputs { variables: variables.collect(), ..inputs.clone() }
    }
}
