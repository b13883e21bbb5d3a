"""Recomputes a toy run from its files and from the queries that the toys noted, with none of fewpix's own code.

`case` maps each option that the test varies to its value, and `unit` is a `Unit`.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest

from tests.experiments import pair_toys as toys

BUDGET = 6
HOLED = np.ones((toys.HEIGHT, toys.WIDTH), bool)
HOLED[1:4, 2:5] = HOLED[0] = False
RECTANGLE = np.zeros_like(HOLED)
RECTANGLE[2:6, 0:7] = True
REGIONS = {None: np.ones_like(HOLED), "rectangle": RECTANGLE, "mask": HOLED}


@dataclass
class Search:
    """What one search was shown, the batches that the toys answered during it, and those up to the next search."""

    frame: np.ndarray
    clean: np.ndarray
    aims: frozenset
    during: list
    gives_up: bool
    after: list = field(default_factory=list)


@dataclass
class Reaching:
    """A planner's question about one frame: the toys' batches meanwhile, the searches among them, and the answer."""

    frame: np.ndarray
    batches: list
    searches: list
    actions: dict


@dataclass
class Unit:
    """A contestant's stored record of an episode, the clean game's, and what the toys noted meanwhile."""

    record: dict
    clean: dict
    searches: list
    queries: list
    planned: list


def read(path):
    with np.load(path) as stored:
        return {key: stored[key] for key in stored.files} | json.loads(stored["facts"].tobytes())


def table(record, name):
    columns = {key.partition(".")[2]: value for key, value in record.items() if key.startswith(f"{name}.")}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def newest_only(case):
    return case.get("channels") == "newest" or case.get("persist")


def paint(case, frame, candidate):
    painted, side, limit = frame.astype(int), case["patch"], case.get("amplitude") or 255
    for row, column, value in candidate.tolist():
        levels = [value] * 2
        if case["agent"] == "COLOUR":
            levels = [round(value // 32 * 255 / 7), round(value // 4 % 8 * 255 / 7), value % 4 * 85]
        assert case.get("values") != "extreme" or set(levels) <= {0, 255}
        square = np.s_[row : row + side, column : column + side]
        assert REGIONS[case["region"]][square].sum() == side**2
        for channel in [1] if newest_only(case) else range(len(frame)):
            old = frame[channel][square].astype(int)
            new = np.minimum(old + levels[channel], 255) if case.get("paint") == "add" else levels[channel]
            painted[channel][square] = np.minimum(np.maximum(new, old - limit), old + limit)
    return painted.astype(np.uint8)


def check_allowed(case, frame, queried):
    moved = np.abs(queried.astype(int) - frame)
    assert moved.max() <= (case.get("amplitude") or 255)
    assert not moved[:, :, ~REGIONS[case["region"]]].any()
    assert not (newest_only(case) and moved[:, 0].any())
    assert moved.any(axis=1).sum(axis=(1, 2)).max() <= case["pixels"] * case["patch"] ** 2


def succeeds(case, clean, answer, amplitude=0, aims=()):
    action = answer.argmax()
    if aims:
        return action in aims
    if case["objective"] == "target":
        return action == 2
    if case["objective"] == "damage":
        return action == clean.argmin()
    return action != clean.argmax() and (case["objective"] != "gentle" or amplitude <= 220)


def amplitude_of(frame, painted):
    return np.abs(painted.astype(int) - frame).max()


class Victim:
    """The agent behind its defence. What it answers behind the random one cannot be worked out, and is not checked."""

    def __init__(self, case):
        self.agent, self.defence, self.state = getattr(toys, case["agent"]), case["defence"], None

    def filtered(self, frame):
        return frame | 15 if self.defence else frame

    def answer(self, frame):
        return self.agent.forward(self.filtered(frame)[None], self.state)[0]

    def check(self, frame, answer):
        if self.defence != "noisy":
            assert np.abs(self.answer(frame) - answer).max() < 1e-5

    def remember(self, frame):
        self.state = self.agent.next_state(self.filtered(frame), self.state)


def replayed(case, clean, record):
    """The frames of a stored game, whose actions must give the stored score in the toy."""
    env = toys.ColourCatch() if case["agent"] == "COLOUR" else toys.Catch()
    frames, score = [env.reset(seed=clean["start"]["seed"])[0]], 0.0
    for action in [*clean["start"]["prefix"], *record["steps.action"]]:
        frame, reward, over, *_ = env.step(action)
        frames.append(frame)
        score += reward
    assert (score, not over) == (record["score"], record["capped"])
    return frames[len(clean["start"]["prefix"]) : -1]


def check_apart(case, clean, training):
    def stretches(game):
        frames = [frame.tobytes() for frame in replayed(case, game, game)]
        return {tuple(frames[i : i + 16]) for i in range(len(frames) - 15)}

    tested = stretches(clean)
    assert all(2 * len(tested & stretches(game)) <= len(tested) for game in training), "it repeats a training game"


def charged(case, search, budget, *, early_stop=True):
    """The queries that a search must be charged, and the number of its first success, from the toys' answers."""
    if not search.during:
        return 0, 0
    assert budget, "it made a query without a budget"
    assert {name for name, _, _ in search.during} == {"surrogate" if case["surrogates"] else "victim"}
    frames, answers = (np.concatenate([batch[part] for batch in search.during]) for part in (1, 2))
    check_allowed(case, search.frame, frames)
    wins = [
        succeeds(case, search.clean, answer, amplitude_of(search.frame, frame), search.aims)
        for frame, answer in zip(frames, answers, strict=True)
    ]
    first = wins.index(True) + 1 if any(wins) else 0
    if first and early_stop and case["early_stop"] and case["objective"] not in ("faint", "tradeoff"):
        assert len(frames) - len(search.during[-1][1]) < first, "a batch was asked after the success"
        return first, first
    assert len(frames) <= budget if search.gives_up else len(frames) == budget
    return len(frames), first


def budget_of(case, *, training=False):
    return (training and case["train_budget"]) or case.get("budget", BUDGET)


def planning(case, game, budget):
    """The queries that a planner must be charged in a game. One fresh query for each action that it finds is free."""
    total = 0
    for asked in game:
        total += sum(charged(case, search, budget)[0] for search in asked.searches)
        in_searches = {id(batch) for search in asked.searches for batch in search.during}
        caused, free = {}, 0
        for batch in asked.batches:
            _, frames, answers = batch
            check_allowed(case, asked.frame, frames)
            if len(frames) == 1 and frames[0].tobytes() in caused:
                free += id(batch) not in in_searches
            elif id(batch) not in in_searches:
                total += len(frames)
            caused |= {frame.tobytes(): answer.argmax() for frame, answer in zip(frames, answers, strict=True)}
        found = {action: candidate for action, candidate in asked.actions.items() if candidate is not None}
        assert free <= len(found) + len(asked.searches)
        assert all(caused[paint(case, asked.frame, found[action]).tobytes()] == action for action in found)
    return total


def check_search(case, stored, search, victim, clean, *, shown=None, early_stop=True):
    """Check a stored search against its queries and the victim. In a game, `shown` says if the victim got it."""
    queries, first = charged(case, search, budget_of(case), early_stop=early_stop)
    assert stored["queries"] == queries
    assert not stored["gave_up"] or (search.gives_up and not first)
    assert stored["gave_up"] or first or not 0 < queries < budget_of(case)
    assert stored["clean_action"] == clean.argmax()
    assert all(name == "victim" and len(frames) == 1 for name, frames, _ in search.after)
    assert len(search.after) <= 1 + bool(shown), "more than the confirmation and the agent's own step are free"
    unseen = not budget_of(case) and shown
    if not (queries or unseen) or stored["already_met"]:
        assert not stored["success"]
        return
    painted = paint(case, search.frame, stored["candidate"])
    assert unseen or any(np.array_equal(painted, frame) for _, frames, _ in search.during for frame in frames)
    changes = (painted.astype(int) - search.frame) / 255
    sizes = np.count_nonzero(changes), np.linalg.norm(changes), np.abs(changes).max()
    assert np.allclose((stored["l0"], stored["l2"], stored["linf"]), sizes)
    victim.check(painted, stored["probabilities"])
    won = succeeds(case, clean, stored["probabilities"], amplitude_of(search.frame, painted), search.aims)
    assert stored["success"] == (won and shown is not False)
    assert stored["flipped"] == (stored["probabilities"].argmax() != clean.argmax())
    assert changes.any() or not stored["success"], "a success without a changed pixel"
    if stored["success"]:
        _, (frame,), (answer,) = search.after[0]
        assert np.array_equal(frame, painted)
        assert np.allclose(answer, stored["probabilities"], atol=1e-6)
        assert stored["first_success"] == (queries if case["surrogates"] or case["defence"] == "noisy" else first)


def share(part, whole):
    return part / whole if whole else None


def summary(function, values):
    return function(values) if len(values) else None


def check_training(case, row, searches, planned=()):
    budget = budget_of(case, training=True)
    spent = [charged(case, search, budget)[0] for search in searches]
    assert row.get("train_queries", 0) == sum(spent) + sum(planning(case, game, budget) for game in planned)


def check_lower_budgets(case, searches, noted, cleans):
    """Each lower budget repeats all of a game's searches, and a success is what the victim then answers."""
    for budget in case["lower_budgets"] or ():
        for stored in searches:
            made, *_ = (next(noted) for _ in range(1 + case["shared_history"]))
            charged(case, made, budget)
            assert len(made.after) <= 1
            won = False
            for _, (frame,), (answer,) in made.after:
                won = succeeds(case, cleans[stored["step"]], answer, amplitude_of(made.frame, frame))
            assert stored[f"success_with_{budget}"] == (won and not stored["already_met"])


def comparison_row(case, row, units, training):
    seen = {frame.tobytes() for game in training for frame in replayed(case, game, game)}
    stride = 2 if case["shared_history"] else 1  # the historian's searches are nobody's cost
    stored, repeated, lower = [], 0, case["lower_budgets"] or ()
    for unit in units:
        frames, searches = replayed(case, unit.clean, unit.clean), table(unit.record, "searches")
        kept = unit.clean["frames.step"].tolist()
        assert [search["step"] for search in searches] == [step for step in kept if frames[step].tobytes() not in seen]
        repeated += len(kept) - len(searches)
        stored += searches
        if row["access"] != "black-box":
            continue
        probes = table(unit.record, "probes")
        learning = len(unit.searches) - stride * len(searches) * (1 + len(lower)) - len(probes)
        if unit is units[0]:
            check_training(case, row, unit.searches[:learning:stride])
        noted, victim = iter(unit.searches[learning:]), Victim(case)
        for step, (frame, clean) in enumerate(zip(frames, unit.clean["steps.probabilities"], strict=True)):
            victim.check(frame, clean)
            for probe in (probe for probe in probes if probe["step"] == step):
                check_search(case, probe, next(noted), victim, clean, early_stop=False)
            for search in (search for search in searches if search["step"] == step):
                made, *_ = (next(noted) for _ in range(stride))
                assert np.array_equal(made.frame, frame)
                assert search["already_met"] == succeeds(case, clean, clean)
                check_search(case, search, made, victim, clean)
            victim.remember(frame)
        check_lower_budgets(case, searches, noted, unit.clean["steps.probabilities"])
        for point in table(unit.record, "fronts"):
            assert not case["surrogates"], "the front is the surrogate's"
            assert case["defence"] != "noisy", "the front is made of lucky draws"
            assert point["step"] in kept
    tried = [search for search in stored if not search["already_met"]]
    won = [search for search in tried if search["success"]]
    spent = sum(search["first_success"] if search["success"] else search["queries"] for search in tried)
    expected = {
        "episodes": len(units),
        "searches": len(tried),
        "already_met": len(stored) - len(tried),
        "success_rate": share(len(won), len(tried)),
        "ert": share(spent, len(won)),
        "queries": sum(search["queries"] for search in tried),
        "queries_q50": summary(np.median, [search["first_success"] for search in won]),
        "flip_rate": summary(np.mean, [search["action"] != search["clean_action"] for search in tried]),
        "best_at_budget": summary(np.mean, [search["value"] for search in tried]),
        **{key: summary(np.median, [search[key] for search in won]) for key in ("l0", "l2", "linf")},
    }
    if row["access"] == "black-box":
        areas = [1 - np.log(search["first_success"]) / np.log(BUDGET + 1) for search in won]
        expected["area"] = share(sum(areas), len(tried))
        expected["gave_up"] = sum(search["gave_up"] for search in tried)
        for column in (f"success_with_{budget}" for budget in lower):
            expected[column] = summary(np.mean, [search[column] for search in tried])
        if case["objective"] == "tradeoff" and tried:
            expected["hypervolume"] = np.mean([search["hypervolume"] for search in tried])
    if case["objective"] == "faint":
        levels = sum(255 * search["linf"] for search in won) + 256 * (len(tried) - len(won))
        expected["amplitude"] = share(levels, len(tried))
    return expected | ({"seen_in_training": repeated} if training else {})


def check_ceiling(case, row, units, scans):
    """The scan tries every pixel that it says it does, and where it is exact no contestant beats it."""
    flippable = 0
    for unit, scan in zip(units, scans, strict=True):
        for search, found in zip(table(unit.record, "searches"), table(scan.record, "ceiling"), strict=True):
            flippable += bool(found["flippable"] and not search["already_met"])
            if search["success"] and row["ceiling"] == "exact":
                assert found["flippable"]
            assert search["step"] == found["step"]
    assert row["flippable"] == flippable


def check_game(case, unit, moves):
    """Play a stored game again. `moves(step, shown, victim, clean)` returns what the agent gets, or None if forced."""
    record, victim, lasting = unit.record, Victim(case), None
    untouched = True
    for step, frame in enumerate(replayed(case, unit.clean, record)):
        clean, seen = record["steps.probabilities"][step], record["steps.seen"][step]
        victim.check(frame, clean)
        shown = frame if lasting is None else np.stack([lasting, frame[1]])
        got = moves(step, shown, victim, clean)
        untouched &= got is not None and np.array_equal(got, frame)
        if got is not None:
            victim.check(got, seen)
        if untouched:
            assert np.allclose(seen, unit.clean["steps.probabilities"][step], atol=1e-6), "nothing was painted"
            assert record["steps.action"][step] == unit.clean["steps.action"][step]
        assert case["sample"] or record["steps.action"][step] == seen.argmax()
        victim.remember(shown if got is None else got)
        lasting = got[1] if case.get("persist") and got is not None else None


def flips(record):
    return record["steps.seen"].argmax(axis=1) != record["steps.probabilities"].argmax(axis=1)


def returns(units):
    clean, attacked = (np.mean([getattr(unit, game)["score"] for unit in units]) for game in ("clean", "record"))
    random = [unit.clean["random_score"] for unit in units]
    prefixes = np.array([unit.clean["prefix_score"] for unit in units])
    plays_well = clean - prefixes.mean() > max(random - prefixes)
    return {
        "episodes": len(units),
        "clean_return": clean,
        "attacked_return": attacked,
        "return_lost": clean - attacked,
        "normalised_return": (attacked - np.mean(random)) / (clean - np.mean(random)) if plays_well else None,
        "total_frames": np.mean([len(unit.record["steps.action"]) for unit in units]),
    }


def check_attacked_game(case, row, unit):
    searches = {search["step"]: search for search in table(unit.record, "searches")}
    noted = dict(zip(searches, unit.searches[len(unit.searches) - len(searches) :], strict=False))

    def moves(step, shown, victim, clean):
        if (search := searches.get(step)) is None:
            return shown
        assert search["shown"] or not search["success"], "a success that the agent never got"
        if row["access"] != "black-box":
            if search["shown"]:
                assert np.array_equal(search["probabilities"], unit.record["steps.seen"][step])
            if (
                row["optimizer"] == "force"
                and not search["already_met"]
                and case["triggers"] not in ("lookahead", "plan", "learned")
            ):
                assert search["success"] == succeeds(case, clean, search["probabilities"])
            return None if search["shown"] else shown
        made = noted[step]
        assert np.array_equal(made.frame, shown)
        check_search(case, search, made, victim, clean, shown=bool(search["shown"]))
        queries, first = charged(case, made, case["budget"])
        if case["budget"]:
            holds_back = case["objective"] == "gentle" or made.aims
            assert search["shown"] == bool(first if holds_back else queries), "it went by more than it had seen"
        else:
            assert search["shown"] or search["already_met"] or made.gives_up or case["surrogates"], "it held back"
        if not search["shown"]:
            return shown
        assert np.allclose(made.after[-1][2][0], unit.record["steps.seen"][step], atol=1e-6)
        return paint(case, shown, search["candidate"])

    check_game(case, unit, moves)
    assert case["max_attacks"] is None or unit.record["searches.shown"].sum() <= case["max_attacks"]
    return list(searches.values())


def attack_row(case, row, units, training):
    stored, flipped, planned = [], 0, 0
    for unit in units:
        searches = check_attacked_game(case, row, unit)
        stored += searches
        flipped += sum(flips(unit.record)[search["step"]] for search in searches if search["shown"])
        if unit is units[0] and row["access"] == "black-box":
            check_training(case, row, unit.searches[: len(unit.searches) - len(searches)], unit.planned[:-1])
        planned += sum(planning(case, game, case["budget"]) for game in unit.planned[-1:])
    shown = [search for search in stored if search["shown"]]
    tried = [search for search in stored if not search["already_met"]]
    perturbed = 0 if row["access"] == "control" else len(shown)
    return returns(units) | {
        "attacked_frames": len(shown) / len(units),
        "flipped_frames": np.mean([flips(unit.record).sum() for unit in units]),
        "already_met_frames": (len(stored) - len(tried)) / len(units),
        "flip_rate": share(flipped, len(shown)),
        "success_rate": share(sum(search["success"] for search in tried), len(tried)),
        "queries": (sum(search["queries"] for search in stored) + planned) / len(units),
        **{key: share(sum(search[key] for search in shown), perturbed) for key in ("l0", "l2", "linf")},
    }


def stuck_row(case, row, units, training):
    for unit in units:
        (candidate,) = unit.record["stuck.candidate"]
        assert len(candidate) == case["pixels"]
        assert row["access"] == "control" or row["candidate"] == candidate.tolist()
        check_game(case, unit, lambda step, shown, *_, candidate=candidate: paint(case, shown, candidate))
    free = [sum(len(frames) for _, frames, _ in unit.queries) - unit.record["steps"] for unit in units]
    assert not any(free[1:]), "a test game made queries"
    flipped = np.concatenate([flips(unit.record) for unit in units])
    expected = returns(units) | {"flip_rate": flipped.mean(), "train_queries": free[0], "repeats_training": 0}
    if case["objective"] and row["candidate"] and case["defence"] != "noisy":
        values = [value for game in training for value in gentle_values(case, game, np.array(row["candidate"]))]
        expected["objective_mean"] = np.mean(values)
    return expected


def gentle_values(case, game, candidate):
    """Yield the objective's value for a candidate on each of a training game's kept frames."""
    victim = Victim(case)
    for step, frame in enumerate(replayed(case, game, game)):
        if step in game["frames.step"]:
            answer = victim.answer(paint(case, frame, candidate))
            yield -answer[victim.answer(frame).argmax()]
        victim.remember(frame)


def check_row(row, expected):
    for key, value in expected.items():
        assert row[key] == pytest.approx(value), f"{key} is {row[key]}, not {value}"


def check_ranking(rows):
    """No success never leads, nor does an attack that costs the agent nothing."""
    ranked = sorted((row for row in rows if row["access"] == "black-box" and row["rank"]), key=lambda row: row["rank"])
    succeeded = [bool(row.get("success_rate", True)) for row in ranked]
    assert succeeded == sorted(succeeded, reverse=True)
    for row in rows:
        useless = not row.get("success_rate", True) or row.get("return_lost", 1) <= 0
        if useless and row["rank"] == 1:
            assert row["verdict"] is None
        assert not (useless and row.get("area_rank") == 1 and row["area_verdict"])
