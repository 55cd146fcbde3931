import pytest
import torch

from atari_empi import bounds
from tests.helpers import batch_from, make_algorithm, small_network, weights_of


@pytest.mark.parametrize("state_weights", ["uniform", "discounted"])
@pytest.mark.parametrize("advantages", ["gae", "td"])
@pytest.mark.parametrize("penalty", ["rms", "max", "worst-case"])
def test_the_objective_is_the_documented_one(penalty, advantages, state_weights):
    network = small_network()
    batch = batch_from(network)
    choices = {"penalty": penalty, "advantages": advantages, "state_weights": state_weights}
    empi = make_algorithm("empi", network, 0.9, advantage_error=0.3, scale=0.1, **choices)
    new = (batch.log_probs + 0.2 * torch.randn_like(batch.log_probs)).log_softmax(-1)

    raw = batch.td_errors if advantages == "td" else batch.advantages
    sigma = raw.std(correction=0)
    standard = (raw - raw.mean()) / sigma
    g = ((new - batch.log_probs).exp()[torch.arange(64), batch.actions] - 1) * standard
    weights = (0.9 if state_weights == "discounted" else 1.0) ** batch.episode_steps
    weights /= weights.sum()
    epsilon = {
        "rms": (weights @ g**2).sqrt(),
        "max": g.abs().max(),
        "worst-case": standard.abs().max(),
    }
    tv = weights @ (new.exp() - batch.log_probs.exp()).abs().sum(1) / 2
    expected = weights @ g - (0.1 * 18 * epsilon[penalty] + 2 * 0.3 / sigma) * tv
    assert empi.objective(new, *empi.samples(batch)).item() == pytest.approx(expected.item())


@pytest.mark.parametrize("penalty", ["rms", "max"])
def test_the_first_gradient_is_the_policy_gradient(penalty):
    network = small_network()
    batch = batch_from(network)
    empi = make_algorithm("empi", network, penalty=penalty)
    new = batch.log_probs.clone().requires_grad_()
    samples = empi.samples(batch)
    empi.objective(new, *samples).backward()
    expected = torch.nn.functional.one_hot(batch.actions, 3) * samples[2][:, None] / 64
    torch.testing.assert_close(new.grad, expected)


def test_the_literal_algorithm_undoes_the_policy_and_keeps_the_value_head():
    network = small_network()
    policy, critic = (
        weights_of(network.policy_parameters()),
        weights_of(network.critic_parameters()),
    )
    empi = make_algorithm("empi", network, penalty="worst-case")
    metrics = empi.update(batch_from(network), 0.0).metrics
    assert (metrics["empi/accepted"], metrics["empi/halvings"]) == (0, 4)
    assert weights_of(network.policy_parameters()).equal(policy)
    assert not weights_of(network.critic_parameters()).equal(critic)
    assert empi.state_dict()["moments"][0]["step"] == 8


def test_a_step_that_is_too_long_is_halved_until_it_passes():
    def step(max_halvings, test):
        torch.manual_seed(0)
        network = small_network()
        start, batch = weights_of(network.policy_parameters()), batch_from(network)
        settings = {"learning_rate": 0.3, "epochs": 1, "minibatch_size": 64, "scale": 0.05}
        empi = make_algorithm("empi", network, max_halvings=max_halvings, **settings)
        update = empi.update(batch, 0.0) if test else super(type(empi), empi).update(batch, 0.0)
        return weights_of(network.policy_parameters()) - start, update, network, batch

    full, *_ = step(0, test=False)
    halved, update, network, batch = step(20, test=True)
    assert update.metrics["empi/halvings"] >= 1
    assert update.metrics["empi/objective"] > 0
    torch.testing.assert_close(halved, full / 2 ** update.metrics["empi/halvings"])
    assert (
        bounds.total_variation(update.log_probs, network.log_probs(batch.observations)).max() == 0
    )
