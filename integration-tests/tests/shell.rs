//! `axml shell` on a script, the configuration file, and help.

use crate::harness::{Site, assert_contains};

#[test]
fn the_shell_queries_and_updates_a_copy_of_its_files() {
    let site = Site::new();
    let file = site.write("a.xml", "<a><n>1</n><n>2</n></a>");
    let script = "for $n in //n\nreturn $n * 10\ninsert node <n>3</n> into /a\n:output json\n[sum(//n)]\n";
    let ran = site.cli_with_input(&["shell", "a.xml"], script);
    assert_contains(&ran.stderr, "updated a.xml");
    assert_eq!(ran.success().split_whitespace().collect::<String>(), "1020[[6]]");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "<a><n>1</n><n>2</n></a>");
}

#[test]
fn the_shell_goes_on_after_an_error_and_then_fails() {
    let site = Site::new();
    let peer = site.peer("p1", &[]);
    peer.put("a", "<a>text</a>");
    let ran = site.cli_with_input(&["shell"], "conut(1)\n:nothing\n:use a\nstring(/a)\n");
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(1), "text\n"));
    assert_contains(&ran.stderr, "did you mean `count`");
    assert_contains(&ran.stderr, "no command :nothing");
}

#[test]
fn a_script_that_ends_midway_through_a_query_fails() {
    let site = Site::new();
    let _peer = site.peer("p1", &[]);
    assert_contains(&site.cli_with_input(&["shell"], "1\nfor $x in 1 to 3\n").failure(), "XPST0003");
}

#[test]
fn the_configuration_file_sets_defaults_and_names_its_faults() {
    let site = Site::new();
    site.write("home/config.toml", "\u{feff}[query]\r\nvar = ['a=1', 'b=2']\r\n");
    assert_eq!(site.cli(&["query", "$a || $b"]).success(), "12\n");
    assert_eq!(site.cli(&["query", "string($a)", "--var", "a=3"]).success(), "3\n");
    site.write("home/config.toml", "[query]\nouput = 'csv'\n");
    let complaint = site.cli(&["query", "1"]).failure();
    assert_contains(&complaint, "config.toml");
    assert_contains(&complaint, "no option --ouput");
}

#[test]
fn help_has_examples_and_shells_get_completions() {
    let site = Site::new();
    assert_contains(&site.cli(&["put", "--help"]).success(), "Examples:\n  axml put ");
    assert_contains(&site.cli(&["completions", "bash"]).success(), "--insecure-http");
    assert_contains(&site.cli(&["query", "doc('a@p1')"]).failure(), "no peer is running");
}
