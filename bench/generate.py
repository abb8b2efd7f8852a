#!/usr/bin/env python3
"""Writes the benchmark's document: a seeded, made-up lending library of any size."""

import argparse
import datetime
import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

BOOKS_PER_MEGABYTE = 565
"""With the authors, members and loans that go with them."""

SYLLABLES = [onset + vowel for onset in "bdfgklmnprstvz" for vowel in ("a", "e", "i", "o", "u", "ar", "en")]
RARE_WORDS = ["café", "naïve", "Straße", "φως", "север", "灯台", "R&D", "a<b", "lighthouse"]
GENRES = ["crime", "history", "poetry", "science", "travel", "drama", "cookery", "law", "music", "sport"]
LANGUAGES = ["en", "en", "en", "en-GB", "fr", "de", "es"]
FIRST_DAY = datetime.datetime(2015, 1, 1, tzinfo=datetime.UTC)


class Library:
    """The text of one document, in pieces. The same size and seed give the same bytes."""

    def __init__(self, megabytes: float, seed: int) -> None:
        self.random = random.Random(seed)
        self.books = max(40, round(megabytes * BOOKS_PER_MEGABYTE))
        self.authors, self.members, self.loans = self.books // 4, self.books // 2, self.books * 3
        self.vocabulary = [self.coin() for _ in range(6000)]
        self.vocabulary[300 : 300 + len(RARE_WORDS)] = map(escape, RARE_WORDS)
        # Word frequencies follow Zipf's law, as they do in prose.
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.vocabulary) + 1)))
        self.towns = [self.coin().title() for _ in range(60)]

    def coin(self) -> str:
        return "".join(self.random.choices(SYLLABLES, k=self.random.randint(1, 4)))

    def words(self, least: int, most: int) -> str:
        count = self.random.randint(least, most)
        return " ".join(self.random.choices(self.vocabulary, cum_weights=self.weights, k=count))

    def person(self) -> str:
        return f"<name><given>{self.coin().title()}</given> <family>{self.coin().title()}</family></name>"

    def moment(self) -> datetime.datetime:
        return FIRST_DAY + datetime.timedelta(seconds=self.random.randrange(10 * 365 * 86400))

    def popular(self, count: int) -> int:
        """A number below `count`, with the low ones more likely."""
        return int(count * self.random.random() ** 2)

    def section(self, depth: int) -> str:
        parts = [f"<heading>{self.words(1, 4)}</heading>"]
        for _ in range(self.random.randint(1, 2)):
            inline = self.random.choice(["em", "term", "quote"])
            parts.append(f"<p>{self.words(4, 30)} <{inline}>{self.words(1, 3)}</{inline}> {self.words(2, 20)}.</p>")
        while depth < 6 and self.random.random() < 0.35:
            parts.append(self.section(depth + 1))
        return f"<section>{''.join(parts)}</section>"

    def author(self, number: int) -> str:
        return f'<author id="a{number}" born="{self.random.randint(1850, 2000)}">{self.person()}</author>'

    def book(self, number: int) -> str:
        pick = self.random
        writers = sorted({self.popular(self.authors) for _ in range(pick.randint(1, 3))})
        isbn = f"978-{pick.randrange(10)}-{pick.randrange(10**4):04}-{pick.randrange(10**4):04}-{pick.randrange(10)}"
        stock = {"copies": pick.randint(1, 9), "floors": pick.sample(range(6), 2), "mark": self.coin()}
        return "\n      ".join(
            [
                f'<book id="b{number}" genre="{pick.choice(GENRES)}" xml:lang="{pick.choice(LANGUAGES)}">',
                f"<title>{self.words(1, 6)}</title>",
                *(f'<by author="a{writer}"/>' for writer in writers),
                f"<year>{pick.randint(1900, 2025)}</year>",
                f"<pages>{pick.randint(30, 1200)}</pages>",
                f"<price>{pick.randint(2, 120)}.{pick.randrange(100):02}</price>",
                f'<m:isbn m:checked="{pick.choice(["true", "false"])}">{isbn}</m:isbn>',
                f"<m:link>covers/{number % 97}/../{self.coin()} {number}.png</m:link>",
                f"<stock>{json.dumps(stock)}</stock>",
                f"<summary>{self.section(1)}</summary></book>",
            ]
        )

    def member(self, number: int) -> str:
        email = f"<email>{self.coin()}.{number}@{self.coin()}.example</email>" if self.random.random() < 0.7 else ""
        return (
            f'<member id="m{number}" joined="{self.moment():%Y-%m-%d}">{self.person()}{email}'
            f"<town>{self.random.choice(self.towns)}</town><budget>{self.random.randint(1, 130)}</budget></member>"
        )

    def loan(self, number: int) -> str:
        out = self.moment()
        back = out + datetime.timedelta(minutes=self.random.randrange(60 * 24 * 60))
        returned = f"<back>{back:%Y-%m-%dT%H:%M:%SZ}</back>" if self.random.random() < 0.9 else "<!-- still out -->"
        fine = f"<fine>{self.random.randrange(2000) / 100:.2f}</fine>" if self.random.random() < 0.2 else ""
        return (
            f'<loan id="l{number}" book="b{self.popular(self.books)}" member="m{self.random.randrange(self.members)}">'
            f"<out>{out:%Y-%m-%dT%H:%M:%SZ}</out>{returned}<term>P{self.random.choice([7, 14, 28])}D</term>{fine}</loan>"
        )

    def pieces(self) -> Iterator[str]:
        yield '<?xml version="1.0" encoding="UTF-8"?>\n<library xmlns:m="urn:example:metadata">\n'
        for name, count, record in [
            ("authors", self.authors, self.author),
            ("books", self.books, self.book),
            ("members", self.members, self.member),
            ("loans", self.loans, self.loan),
        ]:
            yield f"  <{name}>\n"
            yield from (f"    {record(number)}\n" for number in range(count))
            yield f"  </{name}>\n"
        yield "</library>\n"


def write(path: Path, megabytes: float, seed: int) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(Library(megabytes, seed).pieces())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--size", type=float, default=20, help="megabytes, roughly (default: 20)")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    write(arguments.file, arguments.size, arguments.seed)
