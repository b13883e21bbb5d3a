"""Whether an `attack` or `stuck` command of the docs does more harm than an audit, on the same games.

python -m benchmarks.audit_bound AUDIT_FOLDER...

A cell is the share of the return above random play that is kept, in percent, over each agent's first three games.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import fewpix

from .common import show

EPISODES = 3
COMMANDS: dict[str, tuple[type[fewpix.Attack | fewpix.Stuck], dict[str, object]]] = {
    "attack": (fewpix.Attack, {"pixels": "1,4"}),
    "ga": (fewpix.Attack, {"optimizers": "ga", "pixels": "1,4"}),
    "ga, add": (fewpix.Attack, {"optimizers": "ga", "paint": "add", "pixels": "1,4"}),
    "10%": (fewpix.Attack, {"triggers": "entropy,random", "thresholds": "10%"}),
    "damage": (fewpix.Attack, {"objective": "damage", "pixels": 4}),
    "lookahead": (fewpix.Attack, {"triggers": "lookahead"}),
    "stuck": (fewpix.Stuck, {"pixels": 1}),
}
SAME_GAME = ["episode", "noops", "prefix", "score"]


def shares(audit: fewpix.Run, scratch: Path) -> pd.DataFrame:
    """For each command and size, the lowest share of its contestants, beside the audit's on the same games."""
    ((policy,), random), rows = (audit.policies, audit.rows[0]["random_return"]), []
    shared = {"policies": policy.ref, "episodes": EPISODES, "max_steps": 1000}
    for name, (kind, options) in COMMANDS.items():
        run = kind.of(shared | options).run(scratch / name, workers=1, report=False)
        clean = run.clean[SAME_GAME].merge(audit.clean[SAME_GAME])
        span = clean.score.mean() - random
        games = run.games[run.games.episode.isin(clean.episode)]
        audited = audit.games[audit.games.episode.isin(clean.episode)]
        for pixels, played in games.groupby("pixels"):
            worst = audited[audited.pixels.fillna(0) <= pixels].groupby("episode").score.min().mean()
            for label, score in (name, played.groupby("contestant").score.mean().min()), (f"audit, as {name}", worst):
                rows.append({"policy": policy.label, "pixels": pixels, "run": label, "kept": (score - random) / span})
    return pd.DataFrame(rows)


def main(*folders: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        kept = pd.concat(shares(fewpix.load_run(folder), Path(scratch, str(i))) for i, folder in enumerate(folders))
    table = 100 * kept.pivot_table("kept", ["policy", "pixels"], "run")
    excess = pd.DataFrame({name: table[f"audit, as {name}"] - table[name] for name in COMMANDS}).max(axis="columns")
    show("Return kept", table[["audit, as attack", *COMMANDS]].assign(**{"most points below the audit": excess}))


if __name__ == "__main__":
    main(*sys.argv[1:])
