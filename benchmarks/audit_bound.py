"""Whether an `attack` or `stuck` command of the docs does more harm than an audit, on the same games.

python -m benchmarks.audit_bound runs/leaderboard

A cell is the share of the return above random play that is kept, in percent, over those of an agent's first three games
that both played.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import fewpix

from .common import show

EPISODES = 3
AGENTS = ("breakout-ppo", "pong-ppo", "qbert-ppo", "seaquest-ppo", "spaceinvaders-ppo", "bundled:bankheist")
COMMANDS: dict[str, tuple[type[fewpix.Attack | fewpix.Stuck], dict[str, object]]] = {
    "attack": (fewpix.Attack, {"pixels": "1,4"}),
    "ga": (fewpix.Attack, {"optimizers": "ga", "pixels": "1,4"}),
    "ga, add": (fewpix.Attack, {"optimizers": "ga", "paint": "add", "pixels": "1,4"}),
    "10%": (fewpix.Attack, {"triggers": "entropy,random", "thresholds": "10%"}),
    "damage": (fewpix.Attack, {"objective": "damage", "pixels": 4}),
    "lookahead": (fewpix.Attack, {"triggers": "lookahead"}),
    "stuck": (fewpix.Stuck, {"pixels": "1,4"}),
}
SAME_GAME = ["policy", "episode", "noops", "prefix", "score"]


def shares(audit: fewpix.Run, policy: str, scratch: Path) -> Iterator[dict[str, object]]:
    """For each command and size, the lowest share of its contestants, and the audit's on the same games."""
    random = next(row["random_return"] for row in audit.rows if row["policy"] == policy)
    shared = {"policies": audit.policy(policy).ref, "episodes": EPISODES, "max_steps": 1000}
    for name, (kind, options) in COMMANDS.items():
        run = kind.of(shared | options).run(scratch / name, workers=1, report=False)
        clean = run.clean[SAME_GAME].merge(audit.clean[SAME_GAME])
        games, audited = (each.games.merge(clean[["policy", "episode"]]) for each in (run, audit))
        for pixels, played in games.groupby("pixels"):
            lowest = {
                "command": played.groupby("contestant").score.mean().min(),
                "audit": audited[audited.pixels.fillna(0) <= pixels].groupby("episode").score.min().mean(),
            }
            kept = {whose: 100 * (score - random) / (clean.score.mean() - random) for whose, score in lowest.items()}
            yield {"options": name, "pixels": pixels, "games": len(clean)} | kept


def main(folder: str) -> None:
    audit = fewpix.load_run(folder)
    with tempfile.TemporaryDirectory() as scratch:
        for number, policy in enumerate(AGENTS):
            kept = pd.DataFrame(shares(audit, policy, Path(scratch, str(number))))
            show(policy, kept.set_index(["options", "pixels"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
