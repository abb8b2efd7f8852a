"""The benchmark's documents, each of another shape: records with prose, deep mixed text, and attributes alone."""

from collections.abc import Iterator
from pathlib import Path

from generate import Library


class Edition(Library):
    """Literary works in deeply nested divisions of mixed content."""

    def inline(self, depth: int) -> str:
        pick = self.random
        parts = [self.words(2, 12)]
        while depth < 5 and pick.random() < 0.6 / depth:
            tag, attribute = pick.choice(
                [
                    ("hi", f'rend="{pick.choice(["italic", "bold", "caps"])}"'),
                    ("name", f'ref="#p{self.popular(self.authors)}"'),
                    ("q", f'who="#p{self.popular(self.authors)}"'),
                    ("date", f'when="{self.moment():%Y-%m-%d}"'),
                    ("note", f'place="{pick.choice(["foot", "margin"])}"'),
                ]
            )
            parts.append(f"<{tag} {attribute}>{self.inline(depth + 1)}</{tag}>{pick.choice([',', '', '<lb/>'])}")
            parts.append(self.words(1, 10))
        return " ".join(parts)

    def block(self) -> str:
        if self.random.random() < 0.7:
            return f"<p>{self.inline(1)}. {self.inline(1)}.</p>"
        lines = "".join(f'<l n="{n + 1}">{self.inline(2)}</l>' for n in range(self.random.randint(1, 6)))
        return (
            f'<sp who="#p{self.popular(self.authors)}"><speaker>{self.random.choice(self.towns)}</speaker>{lines}</sp>'
        )

    def division(self, depth: int, number: int) -> str:
        parts = [f"<head>{self.words(1, 5)}</head>", *(self.block() for _ in range(self.random.randint(1, 5)))]
        while depth < 12 and self.random.random() < 0.47:
            parts.append(self.division(depth + 1, len(parts)))
        return f'<div n="{number}">' + "\n".join(parts) + "</div>"

    def pieces(self) -> Iterator[str]:
        yield "<edition>\n<persons>\n"
        yield from (
            f'<person id="p{n}">{self.coin().title()} {self.coin().title()}</person>\n' for n in range(self.authors)
        )
        yield "</persons>\n"
        for number in range(self.books // 80):
            divisions = "\n".join(self.division(1, n + 1) for n in range(13))
            yield f'<work id="w{number}" year="{self.random.randint(1590, 1900)}"><title>{self.words(1, 4)}</title>\n'
            yield f"{divisions}</work>\n"
        yield "</edition>\n"


class Survey(Library):
    """Points and paths of a map, with all their data in attributes."""

    def stamp(self) -> str:
        user = self.vocabulary[1000 + self.popular(400)]
        return f'version="{self.random.randint(1, 9)}" user="{user}" time="{self.moment():%Y-%m-%dT%H:%M:%SZ}"'

    def tags(self, most: int) -> str:
        pick = self.random
        choices = [
            ("name", self.words(1, 3)),
            ("kind", pick.choice(["road", "track", "shop", "school", "well", "bridge"])),
            ("town", pick.choice(self.towns)),
            ("height", f"{pick.randrange(3000) / 10}"),
            ("phone", f"+{pick.randint(1, 99)} {pick.randrange(1000):03}-{pick.randrange(10**4):04}"),
        ]
        return "".join(f'\n  <tag k="{k}" v="{v}"/>' for k, v in pick.sample(choices, pick.randint(1, most)))

    def pieces(self) -> Iterator[str]:
        pick, points = self.random, self.books * 9
        yield "<survey>\n"
        for number in range(points):
            place = f'lat="{pick.uniform(45, 55):.5f}" lon="{pick.uniform(0, 15):.5f}"'
            content = f">{self.tags(3)}\n </point>" if pick.random() < 0.3 else "/>"
            yield f' <point id="{number}" {place} {self.stamp()}{content}\n'
        for number in range(self.books):
            first = pick.randrange(points - 20)
            stops = "".join(f'\n  <stop ref="{first + n}"/>' for n in range(pick.randint(2, 20)))
            yield f' <path id="{points + number}" {self.stamp()}>{stops}{self.tags(4)}\n </path>\n'
        yield "</survey>\n"


SHAPES = {"library": Library, "edition": Edition, "survey": Survey}


def write(path: Path, shape: str, megabytes: float, seed: int) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(SHAPES[shape](megabytes, seed).pieces())
