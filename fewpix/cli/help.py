"""The layout of `--help`: options in groups, with the common ones first, and examples."""

import copy
from typing import Any

import click
import cloup

LONGEST_UNGROUPED = 10
GROUPS = {  # an option that is in none comes last
    "Common options": "policies game optimizers initializers pixels defence states episodes max_steps "
    "suite out as_json",
    "The agent and its games": "weights assume outputs environment sample serve seed",
    "What the attacker may change and see": "region patch surface paint channels values amplitude persist bound "
    "feedback surrogates",
    "Which frames are attacked": "trigger triggers threshold thresholds max_attacks frames stride same_states",
    "Searching and training": "objective target budget baselines starts early_stop forget train_episodes "
    "train_budget shared_history common_seeds shortlist candidate rounds steps",
    "Further measurements": "against ceiling lower_budgets probes probe_frames repeats",
    "How the work is done": "workers scheduler device report trust_code redo_changed",
}
EXAMPLES = {
    "audit": ["--policy agent.zip --game Pong", "--policy bundled:pong --defence none,median --pixels 1"],
    "compare-optimizers": [
        "--optimizers random,ga,recall --pixels 1,4",
        "--optimizers gradient,recall --init random",
        "--suite quick --optimizers 'ga(population=20)'",
    ],
    "attack": ["--policy agent.zip --game Pong", "--trigger entropy,random --threshold 10%"],
    "stuck": ["--pixels 1", "--optimizers gradient", "--policy agent.zip --game Pong --candidate 57,4,255"],
    "spectrum": [
        "--policy bundled:pong --policy bundled:pong-robust --states 100",
        "--policy a.zip --policy b.zip --game Pong --same-states",
        "--source runs/study",
    ],
    "resume": ["runs/study"],
    "extend": ["runs/study --optimizers sparse-rs --episodes 20"],
    "merge": ["runs/study runs/elsewhere --out runs/together"],
    "report": ["runs/study", "runs/study --only 'ga + previous,recall'"],
    "replay": ["runs/games --episode 2 --gif game.gif"],
    "inspect": ["agent.zip --game Pong"],
    "harden": ["--policy agent.zip --game Pong --out pong.safetensors"],
    "list": ["--all"],
}


class Command(cloup.Command):
    """A command whose help has its options in GROUPS, if it has many, and its EXAMPLES after the summary."""

    def __init__(self, name: str, params: list[click.Parameter], **settings: Any) -> None:
        super().__init__(name, params=_grouped(params) if len(params) > LONGEST_UNGROUPED else params, **settings)
        self.short_help = self.help  # or click would cut it to one line
        self.examples = [f"fewpix {name} {arguments}" for arguments in EXAMPLES.get(name, ())]

    def format_help_text(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_help_text(context, formatter)
        if self.examples:
            with formatter.section("Examples"):
                formatter.write("".join(f"  {example}\n" for example in self.examples))


def _grouped(parameters: list[click.Parameter]) -> list[click.Parameter]:
    remaining: dict[str | None, Any] = {parameter.name: copy.copy(parameter) for parameter in parameters}
    grouped = []
    for title, names in GROUPS.items():
        group = cloup.OptionGroup(title)
        for name in names.split():
            if option := remaining.pop(name, None):
                option.group = group
                grouped.append(option)
    return [*grouped, *remaining.values()]
