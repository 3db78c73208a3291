"""The one rule of conflict, against a model that remembers every access."""

import random

import pytest

from usmrt.memory import ledger
from usmrt.streams.needs import Track, no_needs

MODES = [ledger.READ, ledger.WRITE, ledger.WRITE | ledger.ATOMIC]


@pytest.mark.parametrize("most_spans", [0, 8])
@pytest.mark.parametrize("seed", range(30))
def test_a_command_comes_to_follow_all_that_it_conflicts_with(seed, most_spans):
    chance, book = random.Random(seed), ledger.new_ledger(most_spans)
    tracks = {Track(): [] for _ in range(chance.choice([1, 3, 20]))}  # each command's ancestors
    accesses = []

    def reached(needs):
        found = set()
        for point in needs.points:
            found |= tracks[point.track][point.number - 1]
        return found

    for index in range(200):
        start = chance.randrange(40)
        end, mode = chance.randrange(start, min(start + 12, 40)) + 1, chance.choice(MODES)
        track, order = chance.choice(list(tracks)), chance.choice([0, 1, 1, 1, 2])
        pending = [each for each in accesses if each[2] > each[1].completed]
        overlapping = [each for each in pending if each[3] < end and start < each[4]]
        conflicts = {each[0] for each in overlapping if mode or each[5]}

        needs, atomics = no_needs(), no_needs()
        book.conflicts(needs, start, end, mode, False)
        book.atomics(atomics, start, end)
        assert conflicts <= reached(needs)
        assert {each[0] for each in overlapping if each[5] & ledger.ATOMIC} <= reached(atomics)

        ancestors = {index} | (tracks[track][-1] if tracks[track] else set())
        tracks[track].append(ancestors | (set() if order == ledger.BESIDE else reached(needs)))
        book.note(start, end, mode, track, len(tracks[track]), order)
        accesses.append((index, track, len(tracks[track]), start, end, mode))
        assert not most_spans or len(book.spans) <= most_spans
        if chance.random() < 0.1:
            for earlier in tracks[track][chance.randrange(len(tracks[track]))]:
                _, owner, number, *_ = accesses[earlier]
                owner.completed = max(owner.completed, number)
