import copy
import math

import pytest
import torch

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.exploration import exploration_bonus
from atari_empi.training.batch import IDLE_AFTER
from tests.helpers import batch_from, make_algorithm, small_network, weights_of


def test_only_the_rare_actions_of_idle_steps_are_charged():
    policies = torch.tensor([[0.85, 0.125, 0.0125, 0.0125]] * 2 + [[0.4, 0.2, 0.2, 0.2]]).log()
    bonus = exploration_bonus(policies, torch.tensor([True, False, True]), 0, idle_coef=3)
    assert bonus.tolist() == pytest.approx([-3 * 2 * math.log(10) / 4, 0, 0])


def test_the_pull_on_an_action_outlasts_its_probability():
    logits = torch.tensor([[0.0, -200.0]], requires_grad=True)
    exploration_bonus(logits.log_softmax(-1), torch.tensor([True]), 1, idle_coef=1).backward()
    assert logits.grad.tolist() == [[-0.5, 0.5]]


def updated(algo, network, waited, idle_coef):
    torch.manual_seed(0)
    network = copy.deepcopy(network)
    batch = batch_from(network, idle_steps=torch.full((64,), waited))
    make_algorithm(algo, network, idle_coef=idle_coef).update(batch, 0)
    return weights_of(network.parameters()), network.log_probs(batch.observations)[:, 0].mean()


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_update_brings_a_rare_action_back_only_after_a_long_wait(algo):
    network = small_network()
    network.heads["policy"].bias.data[0] = -8
    weights, rare = updated(algo, network, IDLE_AFTER, idle_coef=0)
    assert updated(algo, network, IDLE_AFTER - 1, idle_coef=0.1)[0].equal(weights)
    assert updated(algo, network, IDLE_AFTER, idle_coef=0.1)[1] > rare
