//! Plans in XML and JSON, run on three peers; and queries, whose plans must keep their answers.

use axml_engine::{Format, Request};

use crate::cluster::{Cluster, is_plan};
use crate::{Target, seeds, watchdog, xquery};

pub struct Plans(Cluster);

impl Plans {
    pub fn new() -> Self {
        watchdog::start();
        Self(Cluster::new(3))
    }
}

impl Target for Plans {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let queries = seeds::marked("algebra/plan/tests", "> ");
        let queries: Vec<_> = queries.iter().map(|query| query.replace("@p1", "@p3")).collect();
        let explain = |query| self.0.peers[0].explain(&Request::new(query), false, Default::default()).ok();
        let plans = queries.iter().filter_map(explain);
        let plans =
            plans.flat_map(|plan| [Format::Xml, Format::Json].map(|format| plan.render(format))).collect();
        seeds::bytes([seeds::files("examples", ".plan.xml"), plans, queries])
    }

    fn run(&self, input: &[u8]) {
        let request = Request::new(String::from_utf8_lossy(input));
        let Some(planned) = self.0.answer(&request) else { return };
        let text = &request.query;
        if !is_plan(text)
            && xquery::is_stable(text)
            && let Some(plain) = self.0.answer(&Request { optimize: false, ..request.clone() })
        {
            assert_eq!(planned, plain, "{text}");
        }
    }
}
