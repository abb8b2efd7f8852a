//! Services that the embedding program registers.

use super::Cluster;
use crate::Request;

#[test]
fn registered_services_answer_queries_and_calls_on_every_peer() {
    let cluster = Cluster::new(2);
    let twice =
        |params: &axml_xdm::Map| Ok((2.0 * params.get_str("n").unwrap().atomize_one()?.number()).into());
    cluster.at(1).register("twice", &["n"], twice).unwrap();
    let multiply = |product: &mut Option<f64>, value: axml_xdm::Atomic| {
        *product = Some(product.unwrap_or(1.0) * value.number());
        Ok(())
    };
    cluster.at(1).register_aggregate("product", multiply, |product| Ok(product.into())).unwrap();
    let call = "<axml:call service='twice@p1'><axml:param name='n'>4</axml:param></axml:call>";
    cluster.put(2, "d", &format!("<d xmlns:axml='urn:axml:1'>{call}</d>"));
    for peer in [1, 2] {
        let query =
            "axml:call('product@p1', map { 'values': (1 to 3) ! axml:call('twice@p1', map { 'n': . }) })";
        assert_eq!(cluster.answer(peer, &format!("{query}, string(doc('d@p2'))")), "48 8");
        assert!(
            cluster
                .ask(peer, &Request::new("axml:call('twice@p1', map { 'n': (1, 2) })"))
                .unwrap_err()
                .is("XPTY0004")
        );
    }
    assert!(cluster.at(1).register("bad", &["a b"], twice).is_err());
}
