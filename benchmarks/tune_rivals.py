"""Picks the toolkits' settings, on Breakout, Pong and Qbert, with a seed of its own."""

from scipy.stats import gmean

from .common import TUNING, compare, load, show

TOOLKITS = (
    *("deap", "deap(genes=3,eta=1)", "deap(genes=4,eta=8)"),
    *(f"deap(mutation=uniform,{more})" for more in ("genes=1", "genes=2", "genes=3")),
    *(f"deap(mutation=uniform,population={mu},offspring={2 * mu})" for mu in (2, 10)),
    *(f"pymoo(population={size})" for size in (5, 10, 20)),
    *(f"pymoo(population=10,{more})" for more in ("genes=4", "eta=1", "eta=15")),
    *("pymoo-de", "pymoo-de(population=20)", "pymoo-de(population=20,base=rand)"),
    *("pymoo-pso", "pymoo-pso(population=25)"),
    *(
        f"nevergrad-{name}"
        for name in ("discrete", "portfolio", "lengler", "fastga", "ngopt", "de", "twopointsde", "pso", "cma")
    ),
    *(f"nevergrad-cma({more})" for more in ("spread=0.075", "spread=0.25", "spread=0.5", "patience=0", "patience=3")),
    *("optuna-cma", "optuna-cma(spread=0.15)", "optuna-cma(spread=0.5)", "sa-moo", "sa-moo(unchanged=0.3)"),
    *("nevergrad-portfolio(spread=0.17)", "nevergrad-portfolio(samples=20,spread=0.3)"),
    *("brusle", "brusle(samples=1)", "brusle(rate=1)", "sparse-rs", "sparse-rs(alpha=1)", "ga", "random-extreme"),
)


def main() -> None:
    settings = {"optimizers": TOOLKITS, "initializers": "random", "episodes": 2, "frames": 10, "stride": 8, "seed": 1}
    rows = compare([load(name) for name in TUNING], "tune-toolkits", **settings)
    show("ERT, geometric mean over policies", rows.pivot_table("ert", "optimizer", "pixels", gmean))


if __name__ == "__main__":
    main()
