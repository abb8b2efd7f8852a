use fastrand::Rng;

use super::*;

fn begin(target: &str, returns: &[(&str, &str)], word: &str, depth: usize) -> (Game, Play) {
    let mut game = Game::new(&ContentModel::parse(target).unwrap()).unwrap();
    for (call, model) in returns {
        let answers = game.declare(&ContentModel::parse(model).unwrap());
        game.bind(call, answers);
    }
    let children: Vec<_> = word.split_whitespace().map(|symbol| game.child(symbol)).collect();
    let play = game.play(&children, depth).unwrap();
    (game, play)
}

fn verdict(target: &str, returns: &[(&str, &str)], word: &str, depth: usize) -> Verdict {
    let (game, play) = begin(target, returns, word, depth);
    play.verdict(&game)
}

#[test]
fn depth_bounds_the_calls_inside_answers() {
    let returns = [("call:feed", "(entry, call:more)"), ("call:more", "(entry+)")];
    assert_eq!(verdict("(entry*)", &returns, "call:feed", 1), Verdict::Impossible);
    assert_eq!(verdict("(entry*)", &returns, "call:feed", 2), Verdict::Safe);
    assert_eq!(verdict("(entry, entry)", &returns, "call:feed", 2), Verdict::Possible);
}

#[test]
fn an_undeclared_answer_is_safe_only_for_any() {
    assert_eq!(verdict("(a*)", &[("call:f", "ANY")], "call:f", 3), Verdict::Possible);
    assert_eq!(verdict("ANY", &[("call:f", "ANY")], "call:f", 3), Verdict::Safe);
}

#[test]
fn a_call_stays_if_it_can() {
    let (mut game, mut play) = begin(
        "(price, (call:stock | count))",
        &[("call:price", "(price)"), ("call:stock", "(count)")],
        "call:price call:stock",
        1,
    );
    assert_eq!(play.next_move(&game), Some(Move::Call));
    let price = game.child("price");
    play.answer(&mut game, &[price]).unwrap();
    play.keep(&game);
    assert_eq!(play.next_move(&game), Some(Move::Keep));
}

#[test]
fn a_defeat_names_a_shortest_bad_answer() {
    let (mut game, play) =
        begin("(book*)", &[("call:shelf", "(book, (book | film)*)")], "book call:shelf", 1);
    assert_eq!(
        play.defeat(&mut game).unwrap(),
        [Defeat { call: "call:shelf".into(), answer: vec!["book".into(), "film".into()] }]
    );
}

#[test]
fn the_work_does_not_grow_with_the_word() {
    let steps = |calls| {
        begin("((a, b) | call:g)*", &[("call:f", "((a, b)+ | call:g)")], &"call:f ".repeat(calls), 3).0.steps
    };
    assert_eq!(steps(100_000), steps(10));
    let steps_to_defeat = |calls| {
        let (mut game, play) = begin("(a+)", &[("call:f", "(a?)")], &"call:f ".repeat(calls), 1);
        assert_eq!(play.defeat(&mut game).unwrap().len(), calls);
        game.steps
    };
    assert_eq!(steps_to_defeat(10_000), steps_to_defeat(10));
}

const SYMBOLS: [&str; 4] = ["a", "b", "call:f", "call:g"];

fn word(rng: &mut Rng) -> Vec<&'static str> {
    (0..rng.usize(1..4)).map(|_| SYMBOLS[rng.usize(..4)]).collect()
}

fn model(words: &[Vec<&str>]) -> String {
    format!("({})", Vec::from_iter(words.iter().map(|word| format!("({})", word.join(", ")))).join(" | "))
}

/// Tries every move against every answer.
fn search(
    target: &ContentModel,
    answers: &[Vec<Vec<&str>>; 2],
    kept: &[&str],
    rest: &[(&str, usize)],
    sure: bool,
) -> bool {
    let Some((&(symbol, depth), rest)) = rest.split_first() else { return target.accepts(kept) };
    let after = |answer: &Vec<&str>| {
        let word: Vec<_> =
            answer.iter().map(|&symbol| (symbol, depth - 1)).chain(rest.iter().copied()).collect();
        search(target, answers, kept, &word, sure)
    };
    let mut options = answers[usize::from(symbol == "call:g")].iter();
    search(target, answers, &[kept, &[symbol]].concat(), rest, sure)
        || symbol.starts_with("call:")
            && depth > 0
            && if sure { options.all(after) } else { options.any(after) }
}

#[test]
fn the_verdict_is_that_of_a_full_search() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let answers = [(); 2].map(|()| Vec::from_iter((0..rng.usize(1..3)).map(|_| word(rng))));
        let target = model(&Vec::from_iter((0..6).map(|_| word(rng)))) + "*";
        let (children, depth) = (word(rng), rng.usize(..3));
        let rest = Vec::from_iter(children.iter().map(|&symbol| (symbol, depth)));
        let wins = |sure| search(&ContentModel::parse(&target).unwrap(), &answers, &[], &rest, sure);
        let expected = if wins(true) {
            Verdict::Safe
        } else if wins(false) {
            Verdict::Possible
        } else {
            Verdict::Impossible
        };
        let (mut game, play) = begin(
            &target,
            &[("call:f", &model(&answers[0])), ("call:g", &model(&answers[1]))],
            &children.join(" "),
            depth,
        );
        assert_eq!(play.verdict(&game), expected, "seed {seed}");
        assert_eq!(play.defeat(&mut game).unwrap().is_empty(), expected != Verdict::Possible, "seed {seed}");
        seen.insert(expected);
    }
    assert_eq!(seen.len(), 3);
}
