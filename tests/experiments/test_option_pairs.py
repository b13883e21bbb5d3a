"""Runs every permitted pair of option values on toys, and recomputes the rows. FEWPIX_PAIRS_SEED deals other runs."""

import os
import random
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, product

import numpy as np
import pytest
import torch

import fewpix
from fewpix import threat
from fewpix.attackers import learned, pixels, reachable
from fewpix.baseline import attacker as white_box
from fewpix.experiments.options import options_of
from fewpix.runs.folder import RunFolder
from tests.experiments import pair_checks as checks
from tests.experiments import pair_toys as toys
from tests.toys import QUICK, untimed

SEED = int(os.environ.get("FEWPIX_PAIRS_SEED", "0"))
TOYS = toys.__name__
IDLE = f"{TOYS}:Idle"

# The first value of each option goes with everything.
PAINTING = {
    "agent": ("GREY", "COLOUR", "RECURRENT"),
    "pixels": (1, 2),
    "region": (None, "rectangle", "mask"),
    "patch": (1, 2),
    "defence": (None, "coarse", "noisy"),
    "surface": ("frame", "screen"),
    "sample": (False, True),
    "max_steps": (None, 17),
    "optimizers": (f"{IDLE},random", "ga,recall"),
}
SEARCHING = PAINTING | {
    "objective": ("discrepancy", "gentle", "faint", "tradeoff", "target", "damage"),
    "initializers": ("random", "previous", "reliable", "map", "motion"),
    "starts": (3, 0),
    "early_stop": (True, False),
    "forget": (False, True),
    "train_episodes": (0, 1),
    "train_budget": (None, 9),
    "paint": ("replace", "add"),
    "channels": (None, "newest"),
    "values": ("any", "extreme"),
    "amplitude": (None, 150),
    "feedback": ("probabilities", "action"),
    "surrogates": (False, True),
    "common_seeds": (True, False),
}
VARIED = {
    fewpix.Comparison: SEARCHING
    | {
        "baselines": (None, "cw"),
        "trigger": ("entropy", "gap", "always", "random"),
        "threshold": (None, 0.7, "30%"),
        "stride": (1, 2),
        "ceiling": (None, "extreme", "exact"),
        "shared_history": (False, True),
        "probes": (0, 1),
        "lower_budgets": (None, (0, 2)),
    },
    fewpix.Attack: SEARCHING
    | {
        "baselines": (None, "force", "cw"),
        "triggers": ("entropy", "gap", "always", "random", "lookahead", "plan", "learned"),
        "budget": (checks.BUDGET, 0),
        "thresholds": (None, 0.7, "30%"),
        "max_attacks": (None, 0, 3),
        "persist": (False, True),
    },
    fewpix.Stuck: PAINTING
    | {
        "train_episodes": (1, 2),
        "frames": (1, 3),
        "budget": (None, 8),
        "shortlist": (1, 3),
        "objective": (None, "gentle"),
    },
    fewpix.Spectrum: {
        "agent": ("GREY", "COLOUR"),
        "sample": (False, True),
        "max_steps": (None, 17),
        "same_states": (False, True),
        "target": (None, 2),
        "bound": (0.3, 1.0),
    },
}
WITHOUT_GRADIENTS = [
    {"optimizers": "gradient", name: value}
    for name, value in {"surface": "screen", "feedback": "action", "defence": "coarse"}.items()
]
# These take their first value unless a pair needs more.
COSTLY = {"ceiling", "baselines", "train_episodes", "train_budget", "lower_budgets", "defence"}
LOOKING_AHEAD = ("lookahead", "plan", "learned")
FIXED = {
    fewpix.Comparison: {"budget": checks.BUDGET, "frames": 3, "repeats": 2},
    fewpix.Attack: {},
    fewpix.Stuck: {},
    fewpix.Spectrum: {"states": 7, "rounds": 2, "steps": 5},
}
IRRELEVANT = {
    "policies": "the agent decides it",
    "environment": "the agent decides it",
    "game": "it only loads a policy",
    "weights": "it only loads a policy, which a test of its own shows with the other options",
    "assume": "it only loads a policy",
    "device": "it changes no result",
    "serve": "the toys have no FIRE",
    "episodes": "a size",
    "seed": "each run has its own",
    "probe_frames": "it only places the probes",
    "against": "it only names a row",
    "candidate": "it plays as a chosen one does, which has a test of its own",
    "suite": "it fixes the other options",
    "source": "it takes the place of the other options",
}


def trigger_of(case):
    return case.get("trigger") or case.get("triggers"), case.get("threshold") or case.get("thresholds")


def exclusions(case):
    """The rows of the table of exclusions that a case meets."""
    features = {
        threat.WHITE_BOX: case.get("baselines") == "cw",
        threat.GRADIENTS: "gradient" in case.get("optimizers", ""),
        threat.VICTIMS_GRADIENTS: "gradient" in case.get("optimizers", "") and not case.get("surrogates"),
        threat.LOOK_AHEAD: case.get("triggers") in LOOKING_AHEAD,
        threat.RANDOM_AGENT: case.get("defence") == "noisy",
        threat.RECURRENT_AGENT: case["agent"] == "RECURRENT",
        threat.COLOUR_AGENT: case["agent"] == "COLOUR",
        threat.SEVERAL_OBJECTIVES: case.get("objective") == "tradeoff",
        "--env": True,
        "--patch": case.get("patch", 1) > 1,
        "--surrogate": case.get("surrogates"),
        "--channels newest": case.get("channels") == "newest",
        "--surface screen": case.get("surface") == "screen",
        "--feedback action": case.get("feedback") == "action",
        **{f"--{name}": case.get(name) for name in ("amplitude", "region", "persist", "defence", "ceiling")},
    }
    return [row for row in threat.EXCLUSIONS if features[row.first] and features[row.second]]


def misfits(case):
    """What components say when they refuse a case themselves."""
    trigger, threshold = trigger_of(case)
    blind = case.get("feedback") == "action"
    reads_entropy = "triggers" in case and trigger != "always" and (trigger, threshold) != ("random", "30%")
    refusals = {
        "takes no --threshold": trigger in ("always", "plan", "learned") and threshold,
        "needs probabilities": blind and (reads_entropy or case["objective"] in ("tradeoff", "damage")),
        "Leave out --objective": trigger in LOOKING_AHEAD and case["objective"] != "discrepancy",
        "Give --train-episodes": (case.get("train_budget") or trigger == "learned") and not case["train_episodes"],
        "Give --train-budget": case.get("budget") == 0 and case["train_episodes"] and not case["train_budget"],
        "--budget 0 does not allow": case.get("budget") == 0 and trigger == "plan",
        "teaches would be kept": case.get("forget") and case["train_episodes"] and not case["starts"],
    }
    return [words for words, refused in refusals.items() if refused]


def completions(kind, chosen):
    """The chosen values with the first of every other option, and with each trigger and threshold that is open."""
    options = VARIED[kind]
    rest = {name: values[0] for name, values in options.items()}
    trains_unseen = chosen.get("budget") == 0 and chosen.get("train_episodes")
    if chosen.get("train_budget") or trains_unseen or chosen.get("triggers") == "learned":
        rest |= {"train_episodes": 1, "train_budget": options["train_budget"][1]}  # they need each other
    timing = [name for name in options if name.startswith(("trigger", "threshold")) and name not in chosen]
    for values in product(*(options[name] for name in timing)):
        yield rest | dict(zip(timing, values, strict=True)) | chosen


def is_permitted(kind, chosen):
    return any(not exclusions(case) and not misfits(case) for case in completions(kind, chosen))


def pairs_of(case):
    return set(map(frozenset, combinations(case.items(), 2)))


def all_pairs(kind):
    values = [[(name, value) for value in values] for name, values in VARIED[kind].items()]
    return [frozenset(pair) for first, second in combinations(values, 2) for pair in product(first, second)]


@cache
def covering_array(kind):
    """Cases that hold every permitted pair. Each takes, option by option, the value that adds the most new pairs."""
    rng, options = random.Random(SEED), VARIED[kind]
    wanted = [pair for pair in all_pairs(kind) if is_permitted(kind, dict(pair))]
    rng.shuffle(wanted)
    wanted.sort(key=lambda pair: -np.prod([len(options[name]) for name, _ in pair]))
    cases = []
    while wanted:
        case, missing = dict(wanted[0]), set(wanted)
        for name in rng.sample(list(options), len(options)):
            if name not in case:
                values = list(options[name]) if name in COSTLY else rng.sample(options[name], len(options[name]))
                values.sort(key=lambda value: -sum(frozenset([(name, value), old]) in missing for old in case.items()))
                case[name] = next(value for value in values if is_permitted(kind, case | {name: value}))
        cases.append(dict(sorted(case.items())))
        covered = pairs_of(case)
        wanted = [pair for pair in wanted if pair not in covered]
    return cases


def settings_for(kind, case, seed=0):
    colour = case["agent"] == "COLOUR"
    surrogate = f"py:{TOYS}:{'COLOUR' if colour else 'GREY'}_SURROGATE"
    spelled = {
        "region": {"rectangle": "2:6,0:7", "mask": checks.HOLED},
        "defence": {name: f"{TOYS}:{name}" for name in ("coarse", "noisy")},
        "objective": {"gentle": f"{TOYS}:gentle", "target": "target(action=2)"},
        "triggers": {
            "lookahead": "lookahead(horizon=3)",
            "plan": "plan(states=4,width=1,every=8)",
            "learned": "learned(confidence=0.1,steps=200,horizon=1)",
        },
        "surrogates": {False: (), True: surrogate},
    }
    given = {name: spelled.get(name, {}).get(value, value) for name, value in case.items() if value is not None}
    policies = [f"py:{TOYS}:{given.pop('agent')}", *([surrogate] if kind is fewpix.Spectrum else [])]
    environment = f"{TOYS}:{'ColourCatch' if colour else 'Catch'}"
    if case.get("ceiling") == "exact" and case["defence"]:  # it filters 12,000 images for each frame
        given["frames"] = 1
    return kind(policies=policies, environment=environment, episodes=2, seed=seed, **FIXED[kind] | given)


@pytest.fixture
def noted(monkeypatch):
    """For the name of each unit that is stored, the searches and the batches of queries that the toys saw in it.

    What a planner asks about its forks is set apart, for each game that it plays.
    """
    units, searches, ends, planned = {}, [], [], {}
    search, reach, store = pixels.search, reachable.Reach.__call__, RunFolder.store

    def noting_search(oracle, problem, optimizer, *more, **options):
        began = len(toys.QUERIES)
        result = search(oracle, problem, optimizer, *more, **options)
        gives_up = isinstance(optimizer, toys.Idle) and optimizer.gives_up(problem.step)
        aims = getattr(problem.objective, "actions", frozenset())
        searches.append(checks.Search(problem.frame, problem.clean, aims, toys.QUERIES[began:], gives_up))
        ends.extend([began, len(toys.QUERIES)])
        return result

    def noting_reach(self, oracle, moment, search):
        began, count = len(toys.QUERIES), len(searches)
        found = reach(self, oracle, moment, search)
        asked = checks.Reaching(oracle.frame, toys.QUERIES[began:], searches[count:], found.actions)
        planned.setdefault(self, []).append(asked)
        del toys.QUERIES[began:], searches[count:], ends[2 * count :]
        return found

    def noting_store(folder, name, content):
        for made, ended, next_began in zip(searches, ends[1::2], [*ends[2::2], None], strict=False):
            made.after = toys.QUERIES[ended:next_began]
        units.setdefault(name, (searches.copy(), toys.QUERIES.copy(), list(planned.values())))
        for log in (searches, ends, planned, toys.QUERIES, toys.UNFILTERED):
            log.clear()
        store(folder, name, content)

    monkeypatch.setattr(pixels, "search", noting_search)
    monkeypatch.setattr(reachable.Reach, "__call__", noting_reach)
    monkeypatch.setattr(reachable, "MOST_EXACT", 100)  # so only one extreme pixel has exact sets, which are slow
    monkeypatch.setattr(learned, "_TREES", 2)
    monkeypatch.setattr(RunFolder, "store", noting_store)
    monkeypatch.setattr(white_box, "carlini_wagner", partial(white_box.carlini_wagner, rounds=1, steps=3))
    return units


def units_of(run, noted, contestant, policy=0):
    units = []
    for index in run.finished:
        if (index.policy, index.contestant) == (policy, contestant):
            path = run.file(index)
            player = run.folder.manifest.games_of(policy)
            name = run.folder.clean_name(player, index.episode, int(path.stem[-1]))
            random_score = checks.read(run.folder.file(f"{name}-random"))["score"]
            clean = checks.read(run.folder.file(name)) | {"random_score": random_score}
            units.append(checks.Unit(checks.read(path), clean, *noted[path.stem]))
    return units


def check_resume(run, seed):
    """Lose the last unit and one other, which may be a clean game."""
    lost = {run.file(run.finished[-1]), random.Random(seed).choice(sorted(run.path.glob("units/*.npz")))}
    rows = untimed(run.rows)
    for path in lost:
        path.unlink()
    assert untimed(fewpix.resume(run.path, trust_code=True, **QUICK).rows) == rows


def numbered(*kinds):
    return [
        pytest.param(kind, case, 1001 * SEED + number, id=f"{kind.command}-{number}")
        for kind in kinds
        for number, case in enumerate(covering_array(kind))
    ]


@pytest.mark.parametrize(("kind", "case", "seed"), numbered(fewpix.Comparison, fewpix.Attack, fewpix.Stuck))
def test_rows_follow_from_the_records_and_the_toys(kind, case, seed, noted, tmp_path):
    run = settings_for(kind, case, seed).run(tmp_path, **QUICK)
    training = [checks.read(run.folder.file(name)) for name in run.folder.training_names(0)]
    recompute = {fewpix.Comparison: checks.comparison_row, fewpix.Attack: checks.attack_row}.get(kind, checks.stuck_row)
    assert len(run.rows) == 2 + bool(case.get("baselines", True))
    for row in run.rows:
        units = units_of(run, noted, row["contestant"])
        checks.check_row(row, recompute(case, row, units, training))
        if case.get("ceiling"):
            checks.check_ceiling(case, row, units, units_of(run, noted, len(run.contestants) - 1))
    for unit in units:
        checks.check_apart(case, unit.clean, training)
    checks.check_ranking(run.rows)
    assert run.findings
    assert run.text_tables
    assert not [note for note in run.notes if "partial" in note or "repeat" in note.replace("repeated another", "")]
    if kind is not fewpix.Comparison:
        index = random.Random(seed).choice(run.finished)
        game = {"episode": index.episode, "contestant": index.contestant, "environment": run.settings["environment"]}
        assert fewpix.replay(tmp_path, steps=1, **game).attacked_return == checks.read(run.file(index))["score"]
    if seed % 3 == 1:  # which nearly doubles a run's time
        check_resume(run, seed)


@pytest.mark.parametrize(("kind", "case", "seed"), numbered(fewpix.Spectrum))
def test_spectra_follow_from_the_records(kind, case, seed, noted, tmp_path):
    run = settings_for(kind, case, seed).run(tmp_path, **QUICK)
    for policy, row in enumerate(run.rows):
        units = units_of(run, noted, 0, policy)
        states = [state for unit in units for state in checks.table(unit.record, "states")]
        won = [state for state in states if state["success"]]
        kept = [state for state in won if state["linf"] < case["bound"]]
        tried = len(states) - sum(state["already_met"] for state in states)
        expected = {"states": 7, "kept": len(kept), "success_rate": checks.share(len(won), tried)}
        for key, subset in (("centroid", kept), ("centroid_all", won)):
            energies = [state["energy"] / state["energy"].sum() for state in subset]
            expected[key] = checks.summary(np.mean, [energy @ np.arange(len(energy)) for energy in energies])
        checks.check_row(row, expected)
        agent = getattr(toys, case["agent"] + ("", "_SURROGATE")[policy])
        for example in (example for unit in units for example in checks.table(unit.record, "example")):
            before, after = agent.forward(np.array([example["frame"], example["frame"] + 255 * example["delta"]]))
            assert after.argmax() != before.argmax()
            assert case["target"] in (None, after.argmax())
    check_resume(run, seed)


@pytest.mark.parametrize("kind", VARIED)
def test_a_module_with_weights_from_a_file_gives_the_rows_of_one_that_has_them(kind, tmp_path):
    case = next(case for case in covering_array(kind) if case["agent"] == "GREY")
    torch.save(toys.trained_module().state_dict(), tmp_path / "weights.pt")
    assume = {"name": "victim", "outputs": "logits", "input_shape": toys.GREY.info.input_shape}
    sources = {"trained_module": (), "Module": tmp_path / "weights.pt"}
    own, loaded = (
        replace(settings_for(kind, case), policies=f"py:{TOYS}:{name}", weights=weights, assume=assume).run(
            tmp_path / name, **QUICK
        )
        for name, weights in sources.items()
    )
    assert untimed(loaded.rows) == untimed(own.rows) != []
    check_resume(loaded, 0)


@pytest.mark.parametrize("kind", VARIED)
def test_every_pair_is_either_run_or_refused_with_its_reason(kind, tmp_path):
    covered = set().union(*map(pairs_of, covering_array(kind)))
    for pair in set(all_pairs(kind)) - covered:
        assert not is_permitted(kind, dict(pair))
        case = min(completions(kind, dict(pair)), key=lambda case: len(misfits(case) + exclusions(case)))
        reasons = [row.reason for row in exclusions(case)] or misfits(case)
        with pytest.raises(fewpix.FewpixError) as refusal:
            settings_for(kind, case).run(tmp_path, **QUICK)
        assert any(reason in str(refusal.value) for reason in reasons), (dict(pair), refusal.value)


@pytest.mark.parametrize("kind", [fewpix.Comparison, fewpix.Attack])
@pytest.mark.parametrize("pair", WITHOUT_GRADIENTS, ids=lambda pair: list(pair)[1])
def test_a_white_box_optimizer_is_refused_with_its_reason(kind, pair, tmp_path):
    case = min(completions(kind, pair), key=lambda case: len(misfits(case)))
    with pytest.raises(fewpix.FewpixError) as refusal:
        settings_for(kind, case).run(tmp_path, **QUICK)
    assert any(row.reason in str(refusal.value) for row in exclusions(case))


def test_every_exclusion_is_met_by_a_pair():
    pairs = [(kind, dict(pair)) for kind in VARIED for pair in all_pairs(kind)]
    pairs += [(fewpix.Comparison, pair) for pair in WITHOUT_GRADIENTS]
    assert {row for kind, pair in pairs for row in exclusions(next(completions(kind, pair)))} == set(threat.EXCLUSIONS)


@pytest.mark.parametrize("kind", VARIED)
def test_every_option_is_varied_or_listed_as_irrelevant(kind):
    assert not options_of(kind).keys() - VARIED[kind].keys() - FIXED[kind].keys() - IRRELEVANT.keys()


def test_the_raw_screen_goes_with_a_region_a_patch_a_defence_and_lasting_pixels(tmp_path):
    painting = {"surface": "screen", "region": "100:180,20:60", "patch": 3, "amplitude": 150, "persist": True}
    searching = {"optimizers": "random", "triggers": "always", "budget": 4, "early_stop": False}
    attack = fewpix.Attack(defence="bit-depth", episodes=1, max_steps=6, **painting, **searching)
    run = attack.run(tmp_path, **QUICK)
    record = checks.read(run.file(run.finished[0]))
    searches = checks.table(record, "searches")
    for search in (search for search in searches if search["shown"]):
        ((row, column, _),) = search["candidate"]
        assert 100 <= row <= 177
        assert 20 <= column <= 57
        assert np.abs(search["changes"]).max() <= 150
        assert not search["changes"][:, :-1].any()
        assert np.allclose(search["probabilities"], record["steps.seen"][search["step"]], atol=1e-5)
    assert run.rows[0]["queries"] == 4 * run.rows[0]["attacked_frames"] > 0
    check_resume(run, 0)
