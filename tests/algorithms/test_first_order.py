import pytest
import torch

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.base import Context
from atari_empi.algorithms.descent import Descent
from tests.helpers import batch_from, make_algorithm, pixel_network, small_network, weights_of


def test_ppo_clips_only_what_would_flatter():
    ppo = make_algorithm("ppo", small_network(), clip=0.1)
    old = torch.full((4, 2), 0.5).log()
    new = torch.tensor([[0.75, 0.25], [0.25, 0.75]] * 2).log()
    objective = ppo.objective(
        new, old, torch.zeros(4).long(), torch.tensor([1.0, 1, -1, -1]), torch.tensor([1, 1, 1, 2])
    )
    assert objective.item() == pytest.approx((1.1 + 0.5 - 1.5 - 2 * 0.9) / 4)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_equal_advantages_stay_finite(algo):
    network = small_network()
    make_algorithm(algo, network).update(batch_from(network, advantages=torch.ones(64).double()), 0)
    assert weights_of(network.parameters()).isfinite().all()


def test_a_parameter_without_a_gradient_stands_still():
    always, once = (torch.zeros(1, requires_grad=True) for _ in range(2))
    used = iter([always + once, always, always])
    limits = {"epochs": 3, "minibatch_size": 1, "learning_rate": 0.1, "max_grad_norm": 9.0}
    context = Context(0.9, torch.Generator())
    Descent(lambda _: (next(used).sum(), {}), [always, once], context, **limits).run(
        [torch.ones(1)], 0
    )
    assert [always.item(), once.item()] == pytest.approx([-0.3, -0.1], rel=1e-3)


def test_every_parameter_is_the_policys_or_the_critics():
    network = small_network(shared=False)
    network.add_head("extra", 2)
    policy, critic = set(network.policy_parameters()), set(network.critic_parameters())
    assert policy.isdisjoint(critic)
    assert policy | critic == set(network.parameters())
    network.log_probs(torch.ones(1, 5).double())[0, 0].backward()
    assert policy == {each for each in network.parameters() if each.grad is not None}


def test_an_objective_sees_the_progress():
    ppo = make_algorithm("ppo", network := small_network())
    ppo.update(batch_from(network), 0.25)
    assert ppo.progress == 0.25


def test_each_epoch_sees_each_sample_once_in_a_new_order():
    weight, seen = torch.zeros(1, requires_grad=True), []

    def loss(rows):
        seen.extend(rows.tolist())
        return weight.sum(), {}

    limits = {"epochs": 2, "minibatch_size": 4, "learning_rate": 0.1, "max_grad_norm": 1.0}
    Descent(loss, [weight], Context(0.9, torch.Generator()), **limits).run([torch.arange(12)], 0.5)
    assert sorted(seen[:12]) == sorted(seen[12:]) == list(range(12))
    assert seen[:12] != seen[12:]
    assert weight.item() == pytest.approx(-6 * 0.05, rel=1e-3)


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("empi", {}),
        ("empi", {"penalty": "max", "state_weights": "discounted"}),
        ("ppo", {}),
        ("trpo", {}),
    ],
)
def test_the_minibatch_loop_neither_syncs_nor_mixes_devices(algo, settings):
    """On the meta device, reading a value or meeting a CPU tensor raises."""
    network = pixel_network(bf16=True).to("meta")
    frames = torch.empty(64, 4, 84, 84, dtype=torch.uint8, device="meta")
    batch = batch_from(network, observations=frames)
    algorithm = make_algorithm(algo, network, **settings)
    samples = () if algo == "trpo" else (batch.idle, *algorithm.samples(batch))
    names, means = algorithm.descent.run_epochs((frames, batch.returns, *samples))
    assert means.is_meta
    assert "loss/value" in names
