import pytest
import torch

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.adam import Adam
from atari_empi.algorithms.base import Context
from atari_empi.algorithms.descent import Descent
from atari_empi.networks.actor_critic import ActorCritic
from atari_empi.networks.trunks import SmallTrunk
from tests.helpers import batch_from, make_algorithm, small_network, weights_of


def test_ppo_clips_only_what_would_flatter():
    ppo = make_algorithm("ppo", small_network(), clip=0.1)
    old = torch.full((4, 2), 0.5).log()
    new = torch.tensor([[0.75, 0.25], [0.25, 0.75]] * 2).log()
    objective = ppo.objective(new, old, torch.zeros(4).long(), torch.tensor([1.0, 1, -1, -1]))
    assert objective.item() == pytest.approx((1.1 + 0.5 - 1.5 - 0.9) / 4)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_equal_advantages_stay_finite(algo):
    network = small_network()
    make_algorithm(algo, network).update(batch_from(network, advantages=torch.ones(64).double()), 0)
    assert weights_of(network.parameters()).isfinite().all()


def test_adam_is_pytorchs():
    ours, theirs = (torch.ones(5, requires_grad=True) for _ in range(2))
    adam, reference = Adam([ours]), torch.optim.Adam([theirs], lr=0.1, eps=1e-5)
    adam.set_rate(0.1)
    for gradient in 1e-4 * torch.randn(20, 5):
        ours.grad = theirs.grad = gradient
        adam.step()
        reference.step()
    torch.testing.assert_close(ours, theirs)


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
    network = ActorCritic(4, SmallTrunk(torch.bfloat16)).to("meta")
    frames = network.trunk.pack(torch.empty(64, 4, 84, 84, dtype=torch.uint8, device="meta"))
    batch = batch_from(network, observations=frames)
    algorithm = make_algorithm(algo, network, **settings)
    samples = () if algo == "trpo" else algorithm.samples(batch)
    names, means = algorithm.descent.run_epochs((frames, batch.returns, *samples))
    assert means.is_meta
    assert "loss/value" in names
