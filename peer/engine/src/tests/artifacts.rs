//! Documents that carry a process.

use super::{Cluster, eventually};
use crate::Control;

#[test]
fn a_process_is_held_up_after_its_thousandth_firing() {
    let cluster = Cluster::new(1);
    let fired = |key| format!("<axml:fired step='1' key='{key}' peer='p1' time='t' to='on' done='true'/>");
    let log = String::from_iter((0..999).map(fired));
    let process = format!("<axml:process><axml:step when='true()' to='on'/>{log}</axml:process>");
    cluster.put(1, "task", &format!("<task xmlns:axml='urn:axml:1'>{process}</task>"));
    cluster.at(1).host("task", Some(&[])).unwrap();
    let trace = || cluster.at(1).whereabouts("task", Control::default()).unwrap();
    eventually(|| trace().error.is_some());
    assert!(trace().log.len() == 1000 && trace().error.unwrap().contains("has taken 1000 steps"));
}
