import numpy as np
import pytest
import torch

from atari_empi import UserError, bounds, train
from atari_empi.algorithms.base import Context
from atari_empi.algorithms.descent import Descent
from atari_empi.algorithms.reuse import Window
from atari_empi.tabular import garnet
from atari_empi.tabular.sampling import LookupNetwork, TabularEnv
from atari_empi.training.rollout import Collector
from tests.helpers import batch_from, make_algorithm, record_of, small_network, tiny


def test_older_batches_get_todays_policy_values_and_traces():
    network = small_network()
    ended = torch.rand(64) < 0.2
    old = batch_from(network, ended=ended, terminated=ended)
    window = Window(2, network, Context(0.9, torch.Generator(), gae_lambda=0.8))
    assert window.advance(old) is old
    for parameter in network.parameters():
        parameter.data.add_(torch.randn_like(parameter), alpha=0.5)
    fresh = batch_from(network)
    both = window.advance(fresh)
    assert both.advantages[:64].equal(fresh.advantages)

    with torch.no_grad():
        log_probs, values = network(torch.cat([old.observations, old.cut_observations]))
    ratio = (log_probs[:64] - old.log_probs).exp()[torch.arange(64), old.actions]
    assert ratio.max() > 2 > 1 > ratio.min()
    trace, expected = torch.cat([ratio.clamp(max=1), torch.zeros(4)]), torch.zeros_like(values)
    for row in reversed(range(64)):
        future = values[row + 4] + 0.8 * trace[row + 4] * expected[row + 4]
        expected[row] = old.rewards[row] + 0.9 * future * ~ended[row] - values[row]
    torch.testing.assert_close(both.log_probs[64:], log_probs[:64])
    torch.testing.assert_close(both.importance[64:], ratio.clamp(max=2))
    torch.testing.assert_close(both.advantages[64:], expected[:64])
    torch.testing.assert_close(both.returns[64:], (values + trace * expected)[:64])
    assert len(window.advance(batch_from(network))) == 128


def test_weighted_old_steps_estimate_the_true_surrogate_of_an_exact_mdp():
    mdp = garnet(6, 3, gamma=0.9)
    network, generator = LookupNetwork(mdp), torch.Generator().manual_seed(0)
    envs = [TabularEnv(mdp, seed) for seed in range(100)]
    played = (
        Collector(envs, network, generator, length=400, gamma=0.9, gae_lambda=0.9).collect().batch
    )
    window = Window(2, network, Context(0.9, generator, gae_lambda=0.9))
    window.advance(played)
    network.heads["policy"].weight.data.uniform_(-0.5, 0.5)
    current = mdp.evaluate(network.policy())
    network.set_values(current.values)
    both, rows = window.advance(played), slice(len(played), None)

    new = (current.policy.log() + current.advantages).log_softmax(-1)
    states, weighted = played.observations, (both.importance * both.advantages)[rows]
    gains = bounds.sampled_gains(both.log_probs[rows], new[states], played.actions, weighted)
    truth = (new.exp() * current.advantages).sum(-1)[states].mean()
    assert gains.mean().item() == pytest.approx(truth.item(), rel=0.05)


def test_reuse_takes_no_more_steps_and_spare_epochs_go_to_the_fresh_batch():
    weight, seen = torch.zeros(1, requires_grad=True), []

    def loss(rows):
        seen.extend(rows.tolist())
        return weight.sum(), {}

    limits = {"epochs": 4, "minibatch_size": 2, "learning_rate": 0.1, "max_grad_norm": 1.0}
    Descent(loss, [weight], Context(0.9, torch.Generator()), **limits).run(
        [torch.arange(12)], 0, epoch=4
    )
    assert np.bincount(seen).tolist() == [2] * 4 + [1] * 8


def test_the_acceptance_test_uses_the_fresh_batch_alone():
    network = small_network()
    empi = make_algorithm("empi", network, reuse=2)
    empi.update(batch_from(network), 0)
    update = empi.update(fresh := batch_from(network), 0)
    expected = empi.objective(network.log_probs(fresh.observations), *empi.samples(fresh))
    assert update.metrics["empi/objective"] == pytest.approx(expected.item())


@pytest.mark.parametrize("algo", ["empi", "ppo"])
def test_a_run_with_reuse_and_motion_resumes_exactly(algo, tmp_path):
    settings = tiny(
        algo=algo, steps=256, motion_gain=8, **{f"{algo}.{key}": 3 for key in ("reuse", "epochs")}
    )
    train(tmp_path / "broken", **settings | {"steps": 128})
    for name in ("broken", "whole"):
        train(tmp_path / name, **settings)
    assert record_of(tmp_path / "broken") == record_of(tmp_path / "whole")
    with pytest.raises(UserError, match="5 batches need as many epochs"):
        train(tmp_path / "other", **settings | {f"{algo}.reuse": 5})
