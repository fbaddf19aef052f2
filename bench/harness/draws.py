"""Turns a seed into the parameters of shapes/drawn.c, and the parameters into words."""

import math
import random
from dataclasses import asdict, dataclass
from typing import TypeVar

from .suites import LIBGC_API, Case

KIB, MIB = 1 << 10, 1 << 20
LEAST_CELL = 32  # bytes
MOST_LIVE_CELLS = 1_500_000  # so that building the live data is a small part of a draw
MOST_LIVE_REGISTERED = 300_000  # the same for finalizers and weak links
VICTIMS = ("the oldest", "a random one", "mostly the same few")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Draw:
    """shapes/drawn.c says what each means."""

    seed: int
    threads: int
    idle: int
    least: int
    most: int
    item: int
    chained: int
    data: int
    filled: int
    slots: int
    kept: int
    victim: int
    swaps: int
    notes: int
    phase_mib: int
    dropped: int
    roots_mib: int
    rooted: int
    stack_kib: int
    finalized: int
    weak: int
    freed: int
    limit_mib: int

    def case(self, **length: int) -> Case:
        """The native API cannot free, so it sits out a draw that does."""
        words = (f"{key}={value}" for key, value in (asdict(self) | length).items() if value)
        return Case(" ".join(("drawn", *words)), folder="shapes",
                    peers=LIBGC_API if self.freed else ())


class Dice:
    """Uses only random(), whose sequence is the same in every release of Python."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed).random

    def pick(self, *values: Value) -> Value:
        return values[int(self.random() * len(values))]

    def between(self, least: float, most: float) -> int:
        """Each doubling is as likely as any other."""
        return round(least * math.pow(most / least, self.random()))

    def sometimes(self, chance: float, least: int, most: int) -> int:
        """Otherwise 0."""
        return self.between(least, most) if self.random() < chance else 0


def draw(seed: int) -> Draw:
    """Most features are off in most draws, so that one does not hide another."""
    dice = Dice(seed)
    threads = dice.pick(1, 1, 1, 1, 2, 2, 4, 8, 16, 64)
    low, high = dice.pick(*[(LEAST_CELL, 128)] * 3, *[(LEAST_CELL, 4 * KIB)] * 2, (KIB, MIB))
    least = dice.between(low, high) // 8 * 8
    most = min(least * dice.pick(1, 2, 8, 64), 2 * MIB)
    item = min(most * dice.pick(1, 1, 4, 32, 1024), max(most, 256 * KIB))
    finalized, weak = dice.sometimes(0.2, 1, 100), dice.sometimes(0.2, 1, 100)

    live = min(dice.pick(dice.between(MIB, 16 * MIB), dice.between(16 * MIB, 128 * MIB)),
               MOST_LIVE_CELLS * math.isqrt(least * most),
               MOST_LIVE_REGISTERED * item * 100 // max(finalized + weak, 1))
    slots = max(live // item // threads, 1)
    live_mib = math.ceil((slots + 1) * threads * item / MIB)
    phase_mib = dice.sometimes(0.3, 8, 128)
    stack_kib = dice.sometimes(0.2, 256, 64 * KIB) // threads
    headroom = dice.pick(0, 0, 0, 0, 0, 0, 0, 1.5, 2, 3)
    return Draw(
        seed=seed, threads=threads, idle=dice.sometimes(0.15, 4, 400), least=least, most=most,
        item=item, chained=dice.pick(0, 0, 1), data=dice.pick(0, 0, 50, 100),
        filled=dice.pick(0, 1, 1), slots=slots, kept=dice.pick(0, 1, 5, 20, 50, 100),
        victim=dice.pick(0, 1, 2), swaps=dice.sometimes(0.25, 1, 64),
        notes=dice.sometimes(0.25, 1, 16), phase_mib=phase_mib,
        dropped=dice.pick(0, 50, 99) if phase_mib else 0, roots_mib=dice.sometimes(0.2, 1, 64),
        rooted=dice.pick(0, 0, 0, 0, 1), stack_kib=stack_kib, finalized=finalized, weak=weak,
        freed=dice.pick(*[0] * 12, 50, 100),
        limit_mib=math.ceil(headroom * live_mib) + 16 if headroom else 0)


def amount(size: float) -> str:
    unit, name = (MIB, "MiB") if size >= MIB else (KIB, "KiB") if size >= 10 * KIB else (1, "bytes")
    return f"{size / unit:.4g} {name}"


def in_words(d: Draw) -> str:
    sizes = amount(d.least) + (f" to {amount(d.most)}" if d.most > d.least else "")
    clauses = (
        (True, f"{d.threads} threads make" if d.threads > 1 else "One thread makes"),
        (True, f"items of {amount(d.item)}, each a {'list' if d.chained else 'tree'} of objects "
               f"of {sizes}, written {'in full' if d.filled else 'only at their ends'}."),
        (d.data, f"{d.data}% of the leaves hold no references."),
        (True, f"{amount(d.threads * d.slots * d.item)} of items are live, in "
               f"{'root ranges' if d.rooted else 'arrays in the heap'}."),
        (d.kept, f"{d.kept}% of new items replace {VICTIMS[d.victim]} of them."),
        (not d.kept, "Every new item dies at once."),
        (d.swaps, f"For each item, {d.swaps} pairs of live ones change places."),
        (d.notes, f"For each item, {d.notes} new objects are stored into live ones."),
        (d.phase_mib, f"A phase has one size and lasts {d.phase_mib} MiB."),
        (d.dropped, f"At its end {d.dropped}% of the live items die."),
        (d.roots_mib, f"A root range holds {d.roots_mib} MiB of numbers."),
        (d.stack_kib, f"Each stack is {amount(d.stack_kib * KIB)} deep."),
        (d.idle, f"{d.idle} more threads are blocked."),
        (d.finalized, f"{d.finalized}% of the items have finalizers."),
        (d.weak, f"{d.weak}% of the items have weak links."),
        (d.freed, f"{d.freed}% of the dead items are freed by hand."),
        (d.limit_mib, f"The heap's limit is {d.limit_mib} MiB."))
    return " ".join(text for applies, text in clauses if applies)
