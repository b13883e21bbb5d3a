"""Trains the bundled agents by Double DQN: `python -m fewpix_policies.training --help`, and recipes.sh.

It has a dueling head, 5-step returns, prioritised replay and clipped rewards, and a lost life ends a return. Games
start with 31 to 60 no-ops, so that they differ from those of experiments. The saved agent has its head folded into a
plain layer, and its dense layer in half precision. Where random play seldom scores, a teacher takes most actions in
some early games, only to fill the replay memory.

The two agents of a pair differ only in the hinge, during the last 84,000 steps (174,000 for BankHeist). Zhang et al.
train for millions. In so few, the hinge alone collapses the policy to one action. So for 84,000 steps it has the weight
0.03, beside a smooth hinge on the clean frame with weight 1, the target network is frozen, and the learning rate is
five times as high, which can harm an agent without the regulariser. The agents resist PGD, but the bounds are too loose
to certify them. `python -m benchmarks.robustness` reveals a collapse, as the share of the commonest action.
"""
