import cmaes
import nevergrad
import numpy as np
import pytest
from deap import algorithms, cma
from pymoo.operators.crossover.sbx import SBX
from scipy.optimize import brute

import fewpix
from tests import toys


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (cmaes.CMAwM, r"required argument: 'mean'\. For another library's method, subclass fewpix.plugin.OwnLoop"),
        (cmaes.CMA(np.zeros(3), 1.0), "lacks start.*OwnLoop"),
        (brute, "'brute'.*OwnLoop"),
        (nevergrad, "cannot be copied.*Pass a class"),
        (nevergrad.p.Array(shape=(3,)), "no optimizer of nevergrad.*NGOpt"),
        (SBX(), "^SBX is no algorithm of pymoo.*with any operators in it"),
        (algorithms.eaSimple, "only a Toolbox.*Register operators"),
        (cma.Strategy([0, 0, 0], 1), "only a Toolbox.*generate and update"),
        ("NSGA2", r"Unknown optimizer.*pymoo\(algorithm=NSGA2\)"),
        ("nevergrad(algorithm=AX)", "No module named 'ax'.*Install that package"),
        ("optuna(sampler=GridSampler)", "'search_space'.*Check its hyper-parameters"),
    ],
)
def test_a_refused_object_gets_its_cause_and_its_fix(catcher, optimizer, message):
    with pytest.raises(fewpix.FewpixError, match=message):
        fewpix.attack_frame(catcher, np.zeros(toys.SHAPE, np.uint8), optimizer=optimizer, budget=12)
