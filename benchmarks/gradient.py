"""`gradient` against `recall` at one pixel, on the test games of the quick suite: `python -m benchmarks.gradient`."""

from fewpix.experiments.comparison.suites import Suite

from .common import comparison, show

if __name__ == "__main__":
    suite = Suite.named("quick")
    refs = [agent.ref for agent in map(suite.agent, suite.agents) if not agent.tuning]
    run = comparison(refs, "gradient", pixels=1, suite=suite.name, optimizers="gradient,recall", initializers="random")
    searches = run.searches.fillna({"gradients": 0})
    show("Frames flipped", searches.pivot_table("success", "optimizer", "policy", "sum", margins=True))
    both = searches[searches.groupby(["policy", "episode", "step"]).success.transform("all")]
    costs = both.groupby("optimizer")[["queries", "gradients"]].agg(["mean", "median"])
    show(f"On the {len(both) // 2} frames that both flip", costs)
