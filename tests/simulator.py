"""An exact 16-way cache, and synthetic programs that share it."""
import itertools
import random

WAYS, SETS, LINE = 16, 64, 64
LINES = WAYS * SETS


class Set:
    def __init__(self, policy, chance):
        self.policy, self.chance = policy, chance
        self.lines, self.ages, self.tree = [], [0] * WAYS, [0] * WAYS

    def victim(self):
        if self.policy == "random":
            return self.chance.randrange(WAYS)
        if self.policy == "plru":
            node = 1
            while node < WAYS:
                node = 2 * node + self.tree[node]
            return node - WAYS
        oldest = max(self.ages)
        way = self.ages.index(oldest)
        if self.policy == "srrip":
            self.ages = [age + 3 - oldest for age in self.ages]
        return way

    def touch(self, line, now):
        """Returns whether it hit."""
        hit = line in self.lines
        if not hit and len(self.lines) < WAYS:
            self.lines.append(line)
        elif not hit:
            self.lines[self.victim()] = line
        way = self.lines.index(line)
        self.ages[way] = (0 if hit else 2) if self.policy == "srrip" else -now
        node = way + WAYS
        while node > 1:
            self.tree[node // 2] = 1 - node % 2
            node //= 2
        return hit


def skewed(chance, scale):
    """Most references go to a few lines, as most programs' do."""
    while True:
        yield int(scale * LINES * (chance.paretovariate(1) - 1))


def uniform(chance, size):
    while True:
        yield chance.randrange(int(size * LINES))


def stream():
    return itertools.count()


def co_run(policy, programs, intervals):
    """programs(interval) gives each one's (lines, references). Yields (time, VCPU, references, misses, bytes)."""
    chance, clock = random.Random(1), itertools.count()
    sets = [Set(policy, chance) for _ in range(SETS)]
    for interval in range(intervals):
        running = programs(interval)
        turns = [vcpu for vcpu, (_, references) in enumerate(running) for _ in range(references)]
        chance.shuffle(turns)
        misses = [0] * len(running)
        for vcpu in turns:
            line = vcpu, next(running[vcpu][0])
            misses[vcpu] += not sets[hash(line) % SETS].touch(line, next(clock))
        owners = [line[0] for each in sets for line in each.lines]
        for vcpu, (_, references) in enumerate(running):
            yield interval + 1, vcpu, references, misses[vcpu], LINE * owners.count(vcpu)
