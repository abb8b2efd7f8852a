"""What the soak's peers hold, the changes made to it, and what each query must answer."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

PEERS = ["p1", "p2", "p3", "p4", "p5"]
ORDERS = 400
CUSTOMERS = 40
TIERS = ["gold", "silver", "bronze"]
# How many versions a replica may be behind when its owner goes away.
LAG = 10


class Order(NamedTuple):
    id: str
    customer: int
    total: int

    def xml(self) -> str:
        note = f"<note>{self.id * 12}</note>"
        return f'<order id="{self.id}" customer="c{self.customer}"><total>{self.total}</total>{note}</order>'


Orders = tuple[Order, ...]
State = dict[str, Orders]


class Question(NamedTuple):
    text: str
    answer: Callable[[State], list[str]]


def new_order(chance: random.Random) -> Order:
    return Order(f"o{chance.getrandbits(48):012x}", chance.randrange(CUSTOMERS), chance.randrange(1000))


class Model:
    """Each owner's recent versions. The last may be a write that is still under way."""

    def __init__(self, chance: random.Random) -> None:
        self.versions = {owner: [tuple(new_order(chance) for _ in range(ORDERS))] for owner in PEERS}
        self.durable = dict.fromkeys(PEERS, 0)

    def latest(self) -> State:
        return {owner: versions[-1] for owner, versions in self.versions.items()}

    def begin(self, owner: str, orders: Orders) -> None:
        self.versions[owner].append(orders)

    def acknowledge(self, owner: str) -> None:
        self.durable[owner] = len(self.versions[owner]) - 1

    def acknowledged(self) -> dict[str, int]:
        return dict(self.durable)

    def possible(self, before: dict[str, int], stale: list[str]) -> Iterator[State]:
        """What a query may have seen: one version of each owner, no older than was acknowledged `before` it."""
        seen = [self.versions[owner][max(0, before[owner] - LAG * (owner in stale)) :] for owner in PEERS]
        return (dict(zip(PEERS, versions, strict=True)) for versions in itertools.product(*seen))


def document(orders: Orders) -> str:
    return f"<orders>{''.join(order.xml() for order in orders)}</orders>"


def documents(owner: str, state: State) -> Iterator[tuple[str, str]]:
    """The paths and texts that a peer starts with."""
    yield "/docs/orders", document(state[owner])
    customers = "".join(f'<c id="c{n}" tier="{TIERS[n % 3]}"/>' for n in range(CUSTOMERS))
    yield "/docs/customers", f"<customers>{customers}</customers>"
    yield "/services/large", "declare variable $over as xs:integer external := 900; doc('orders')//order[total > $over]"
    calls = "".join(f'<axml:call service="large@{peer}"/>' for peer in PEERS)
    yield "/docs/view", f'<view xmlns:axml="urn:axml:1">{calls}</view>'


def change(chance: random.Random, orders: Orders) -> tuple[str, str, Orders]:
    """The route and the body of a write, and the orders after it. Their number stays near `ORDERS`."""
    at, new = chance.randrange(len(orders)), new_order(chance)
    before, old, after = orders[:at], orders[at], orders[at + 1 :]
    target = f"doc('orders')//order[@id = '{old.id}']"
    alike = f"doc('orders')//order[total = {old.total}]"
    moved = tuple(order._replace(customer=new.customer) if order.total == old.total else order for order in orders)
    updates = [
        (f"replace value of node {target}/total with {new.total}", (*before, old._replace(total=new.total), *after)),
        (f"replace node {target} with {new.xml()}", (*before, new, *after)),
        (f"insert node {new.xml()} before {target}", (*before, new, old, *after))
        if len(orders) < ORDERS + chance.randint(-20, 20)
        else (f"delete node {target}", (*before, *after)),
        (f"for $o in {alike} return replace value of node $o/@customer with 'c{new.customer}'", moved),
    ]
    if chance.random() < 0.05:
        return "PUT /docs/orders", document((*before, *after, new)), (*before, *after, new)
    query, changed = chance.choice(updates)
    return "POST /update", json.dumps({"query": query}), changed


def everything(state: State) -> Iterator[Order]:
    return itertools.chain.from_iterable(state.values())


def totals(orders: Iterable[Order]) -> list[str]:
    sums: Counter[int] = Counter()
    for order in orders:
        sums[order.customer] += order.total
    return [f"c{customer}={total}" for customer, total in sums.items()]


def standing(chance: random.Random) -> list[Question]:
    """Queries that are watched as well as asked."""
    (a, b), over, customer = chance.sample(PEERS, 2), chance.randrange(900, 990), chance.randrange(CUSTOMERS)
    ours, theirs, every = f"doc('orders@{a}')//order", f"doc('orders@{b}')//order", "collection('orders@*')//order"
    return [
        Question(f"{ours}[total > {over}]", lambda s: [o.xml() for o in s[a] if o.total > over]),
        Question(f"sum({every}/xs:integer(total))", lambda s: [str(sum(o.total for o in everything(s)))]),
        Question(
            f"{every}[@customer = 'c{customer}']/string(@id)",
            lambda s: [o.id for o in everything(s) if o.customer == customer],
        ),
        Question(
            f"for $o in {every} group by $c := string($o/@customer) return $c || '=' || sum($o/xs:integer(total))",
            lambda s: totals(everything(s)),
        ),
        Question(
            f"for $o in {ours}, $c in doc('customers@{b}')//c where $o/@customer = $c/@id and $o/total > {over} "
            "return $o/@id || '/' || $c/@tier",
            lambda s: [f"{o.id}/{TIERS[o.customer % 3]}" for o in s[a] if o.total > over],
        ),
        Question(
            f"for $o in {ours}[total > {over}] where empty({theirs}[total = $o/total]) return string($o/@id)",
            lambda s: [o.id for o in s[a] if o.total > over and all(o.total != p.total for p in s[b])],
        ),
        Question(
            f"doc('view@{a}')//order[total > {over}]/string(@id)",
            lambda s: [o.id for o in everything(s) if o.total > over],
        ),
        Question(
            f"(for $o in {every} order by xs:integer($o/total) descending, string($o/@id) return string($o/@id))"
            "[position() <= 5]",
            lambda s: [o.id for o in sorted(everything(s), key=lambda o: (-o.total, o.id))[:5]],
        ),
        Question(
            f"count(axml:call('large@{b}', map {{ 'over': {over} }}))",
            lambda s: [str(sum(o.total > over for o in s[b]))],
        ),
        Question(
            f"{ours}[total > {over}]/preceding-sibling::*[1]/string(@id)",
            lambda s: [before.id for before, o in itertools.pairwise(s[a]) if o.total > over],
        ),
    ]


def question(chance: random.Random) -> Question:
    owner, at = chance.choice(PEERS), chance.randrange(ORDERS // 2)
    one = Question(f"doc('orders@{owner}')/orders/order[{at + 1}]", lambda s: [s[owner][at].xml()])
    whole = Question(f"doc('orders@{owner}')", lambda s: [document(s[owner])])
    return chance.choice([*standing(chance), one, one, one, whole])
