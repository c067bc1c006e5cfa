"""The kinds of fault, and the rule for when each may strike."""

import math
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from kafka.admin import MemberToRemove
from kafka.errors import NoError

from benchmarks.faults.traffic import PARTITIONS
from services.process import wait_for

SESSION_SECONDS = 1


class Kind(NamedTuple):
    share: int  # Of 100 faults
    described: str
    needs: str | None = None  # What only one fault at a time may take away


KINDS = {
    "kill": Kind(14, "`kill -9` of a replica"),
    "leave": Kind(6, "A replica leaves on SIGTERM, and joins again"),
    "freeze": Kind(18, "A replica freezes past its session timeout", "freezer"),
    "evict": Kind(27, "The broker drops a replica from the group, unknown to it"),
    "cut": Kind(25, "A replica's connection to the database is cut as it writes"),
    "crash_database": Kind(4, "The database crashes, and recovers from its log", "database"),
    "fail_over": Kind(4, "The database crashes, and its standby is promoted", "database"),
    "crash_broker": Kind(2, "`kill -9` of the broker", "broker"),
}
_OUTAGES = "database", "broker"
_SAVE_SECONDS = 0.5  # A replica that is at work saves this often.
_MOST_UNREAD = 5  # Volleys in a row that may keep a partition from being saved
_MOST_AT_ONCE, _HAND = 3, 4  # A fault that cannot strike yet lets the next few go first.


class Strike(NamedTuple):
    kind: str
    replica: str
    at: float
    is_in_write: bool
    at_work: int  # Replicas


class Faults:
    """Faults come in volleys of up to three, and the next volley waits for progress, but not for a recovery.

    So faults overlap, but each strikes a replica that is at work, or its broker or database. That is one which has
    saved since its own last fault and since the last volley but one. Each kind is a method that strikes and yields
    whether it has hit. The rest of the method is the repair, which runs on another thread.
    """

    def __init__(self, replicas, kafka, postgres, witness, log):
        self.strikes, self.volleys = [], []  # The latter has the time by which each had struck.
        self._replicas, self._kafka, self._postgres, self._witness = replicas, kafka, postgres, witness
        self._log = log
        self._repairs = {}  # The latest of each part, which gives the time when it ended

    def inflict(self, count, seed, kinds, must_pause):
        """Deal from shuffled decks, which hold the `kinds` or else each kind by its share."""
        self._random, began = random.Random(seed), time.time()
        cards = kinds or list(Counter({name: kind.share for name, kind in KINDS.items()}).elements())
        decks = (self._random.sample(cards, len(cards)) for _ in range(0, count, len(cards)))
        deck = [name for shuffled in decks for name in shuffled][:count]
        with ThreadPoolExecutor(len(self._replicas) + len(_OUTAGES)) as self._repairers:
            while deck:
                wait_for(lambda: self._has_progressed() and not must_pause(), 180, "saves", interval=0.03)
                time.sleep(self._random.uniform(0, _SAVE_SECONDS))  # Or each would come just after a save
                done = len(self.strikes)
                self._volley(deck)
                if len(self.strikes) // 50 > done // 50:
                    print(f"{len(self.strikes)} faults after {time.time() - began:.0f} s", file=sys.stderr)
        for repair in self._repairs.values():
            repair.result()

    def _saves_since(self, volleys):
        return self._witness.saves(self.volleys[-volleys] if len(self.volleys) >= volleys else 0)

    def _has_progressed(self):
        """Tell whether a replica has saved since the last volley, and no partition has been starved for long."""
        if not (self._at_work() and self._saves_since(1)):
            return False
        return (
            len({number for save in self._saves_since(_MOST_UNREAD) for number in save.partitions})
            == PARTITIONS
        )

    def _volley(self, deck):
        before = len(self.strikes)
        for _ in range(self._random.randint(1, _MOST_AT_ONCE)):
            name, working = next(filter(self._is_possible, deck[:_HAND]), None), self._at_work()
            if not (name and working and self._strike(name, working)):
                break
            deck.remove(name)
            if KINDS[name].needs in _OUTAGES:
                break
        if len(self.strikes) > before:
            self.volleys.append(time.time())

    def _is_possible(self, name):
        return all(self._repaired_at(part) < math.inf for part in (KINDS[name].needs, "broker"))

    def _at_work(self):
        """List the last save of each replica that is at work."""
        for name, replica in self._replicas.items():
            if self._repaired_at(name) < math.inf and replica.process.poll() is not None:
                raise RuntimeError(f"{name} ended by itself:\n{replica.log()[-3000:]}")
        last = {save.replica: save for save in self._saves_since(2)}
        return [save for name, save in sorted(last.items()) if save.at > self._repaired_at(name)]

    def _repaired_at(self, part):
        repair = self._repairs.get(part)
        return 0 if repair is None else repair.result() if repair.done() else math.inf

    def _strike(self, name, working):
        """Half of the faults wait a moment for the replica to be inside a transaction that writes."""
        save, needs = self._random.choice(working), KINDS[name].needs
        is_aimed = name not in ("cut", "evict") and self._random.random() < 0.5
        is_in_write = name == "cut" or self._witness.catch_writing(save.replica, _SAVE_SECONDS * is_aimed)
        steps = getattr(self, name)(self._replicas[save.replica], save)
        if not next(steps):
            return False
        self.strikes.append(Strike(name, save.replica, time.time(), is_in_write, len(working)))
        print(time.strftime("%F %T"), self.strikes[-1], file=self._log, flush=True)
        repair = self._repairers.submit(lambda: next(steps, None) or time.time())
        parts = [needs] if needs in _OUTAGES else filter(None, [needs, save.replica])
        self._repairs |= dict.fromkeys(parts, repair)
        return True

    def kill(self, replica, _):
        replica.signal(signal.SIGKILL)
        yield True
        replica.process.wait()
        replica.launch()

    def leave(self, replica, _):
        replica.process.terminate()
        yield True
        assert replica.process.wait(60) == 0, replica.log()[-3000:]
        replica.launch()

    def freeze(self, replica, save):
        """It wakes once another has saved in its place. Its locks, or other faults, may prevent that."""

        def is_replaced():
            others = (one for one in self._witness.saves(save.at) if one.replica != save.replica)
            return any(set(one.partitions) & set(save.partitions) for one in others)

        replica.signal(signal.SIGSTOP)
        yield True
        time.sleep(SESSION_SECONDS)
        with suppress(TimeoutError):
            wait_for(is_replaced, 2)
        replica.signal(signal.SIGCONT)

    def evict(self, replica, save):
        """A member is known by its partitions, so this misses while the group rebalances."""
        group = replica.config["source"]["kafka"]["group_id"]
        with self._kafka.admin() as admin:
            found = [
                MemberToRemove(member["member_id"])
                for member in admin.describe_groups([group])[group]["members"]
                for topic in (member["member_assignment"] or {}).get("assigned_partitions", ())
                if save.partitions[0] in topic["partitions"]
            ]
            has_hit = found and NoError in admin.remove_group_members(group, found).values()
        yield has_hit

    def cut(self, _, save):
        yield self._witness.catch_writing(save.replica, 2 * _SAVE_SECONDS, cut=True)

    def crash_database(self, *_):
        self._postgres.primary.stop()
        yield True
        self._postgres.primary.start()

    def fail_over(self, *_):
        self._postgres.primary.stop()
        yield True
        self._postgres.fail_over()

    def crash_broker(self, *_):
        self._kafka.kill()
        yield True
        self._kafka.start()
