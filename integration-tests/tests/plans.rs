//! `axml explain --same` and `axml partition`.

use crate::harness::{Site, assert_contains};

#[test]
fn a_partitioned_join_stays_local_and_its_plan_is_the_same_as_its_query() {
    let site = Site::new();
    let [p1, _p2] = site.network();
    p1.put("shop", "<s><c id='1'/><c id='2'/><o c='2'/><o c='1'/><o c='2'/></s>");
    let parts = p1.cli(&["partition", "doc('shop')//c", "--key", "@id", "--as", "c"]).success();
    assert_eq!(parts, "c/part-1@p1\nc/part-2@p2\n");
    p1.cli(&["partition", "doc('shop')//o", "--key", "@c", "--as", "o", "--to", "p2,p1"]).success();
    let join = "count(for $c in collection('c/*@*')//c, $o in collection('o/*@*')//o[@c = $c/@id] return $o)";
    assert_eq!(p1.values(join), ["3"]);
    let plan = p1.cli(&["explain", "--format", "xml", join]).success();
    assert_contains(&plan, "local-join");
    for (a, b, verdict) in
        [(join, plan.as_str(), "yes\n"), ("/a[b][b/c]", "/a[b/c]", "yes\n"), ("/a/b", "/a//b", "no\n")]
    {
        assert_eq!(p1.cli(&["explain", "--same", a, b]).success(), verdict, "{a} and {b}");
    }
}
