import pytest
import torch

from atari_empi import bounds
from atari_empi.algorithms import trpo as trpo_module
from atari_empi.algorithms.natural_gradient import conjugate_gradient, fisher_product, flatten
from atari_empi.fast import patches
from tests.helpers import (
    batch_from,
    make_algorithm,
    pixel_network,
    small_network,
    sprite_frames,
    weights_of,
)


def kl_gradient(network, observations):
    log_probs = network.log_probs(observations)
    kl = (log_probs.detach().exp() * (log_probs.detach() - log_probs)).sum(-1).mean()
    return flatten(torch.autograd.grad(kl, network.policy_parameters(), create_graph=True))


def explicit_fisher(network, observations):
    """The Hessian of the mean KL, row by row."""
    parameters, gradient = network.policy_parameters(), kl_gradient(network, observations)
    return torch.stack(
        [flatten(torch.autograd.grad(entry, parameters, retain_graph=True)) for entry in gradient]
    )


def test_fisher_products_match_the_explicit_matrix():
    network = small_network()
    observations = batch_from(network).observations
    matrix = explicit_fisher(network, observations)
    product = fisher_product(network.log_probs(observations), network.policy_parameters())
    for vector in torch.randn(3, len(matrix), dtype=torch.float64):
        torch.testing.assert_close(product(vector), matrix @ vector)


@pytest.mark.parametrize("on_patches", [False, True])
@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [
        ("nature", torch.float32, 1e-4),
        ("impala", torch.float32, 1e-4),
        ("nature", torch.bfloat16, 0.02),
    ],
)
def test_fisher_products_through_convolutions_match_the_kl_hessian(
    name, dtype, tolerance, on_patches, monkeypatch
):
    network = pixel_network(name, bf16=dtype == torch.bfloat16)
    parameters = network.policy_parameters()
    for parameter in parameters:
        parameter.data.add_(torch.randn_like(parameter), alpha=0.01)
    frames = sprite_frames(16)
    vector = torch.randn_like(flatten(parameters))
    assert patches.catalogue(frames, patches.LIMITS[dtype].first)
    monkeypatch.setattr(patches, "catalogue", lambda frames, most: None)
    expected = flatten(torch.autograd.grad(kl_gradient(network, frames), parameters, vector))
    if on_patches:
        monkeypatch.undo()
    with network.linearized():
        log_probs = network.log_probs(frames)
    assert (fisher_product(log_probs, parameters)(vector) - expected).norm() < (
        tolerance * expected.norm()
    )


def test_a_fisher_product_takes_no_convolution_that_it_does_not_need():
    network = pixel_network("nature")
    parameters = network.policy_parameters()
    with network.linearized():
        log_probs = network.log_probs(torch.ones(2, 4, 84, 84).byte())
    product = fisher_product(log_probs, parameters)
    with torch.profiler.profile() as profile:
        product(flatten(parameters).detach())
    calls = {event.key: event.count for event in profile.key_averages()}
    # Two for each layer's tangent, less one because the frames have none.
    assert (calls["aten::convolution"], calls["aten::convolution_backward"]) == (5, 3)


def test_a_fisher_product_stays_on_its_device_and_never_waits_for_it():
    network = pixel_network(bf16=True).to("meta")
    parameters = network.policy_parameters()
    frames = torch.empty(32, 4, 84, 84, dtype=torch.uint8, device="meta")
    with network.linearized():
        log_probs = network.log_probs(frames)
    assert fisher_product(log_probs, parameters)(flatten(parameters).detach()).is_meta


def test_conjugate_gradient_solves_and_reports_the_curvature():
    root, target = torch.randn(6, 6, dtype=torch.float64), torch.randn(6, dtype=torch.float64)
    matrix = root @ root.T + torch.eye(6)
    solution, _ = conjugate_gradient(matrix.mv, target, 20)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target))
    partial, curvature = conjugate_gradient(matrix.mv, target, 2)
    assert curvature == pytest.approx((partial @ matrix @ partial).item())


def test_the_step_is_the_natural_gradient_out_to_the_radius():
    network = small_network()
    batch, start = batch_from(network), weights_of(network.policy_parameters())
    fisher = explicit_fisher(network, batch.observations)
    advantages = (batch.advantages - batch.advantages.mean()) / batch.advantages.std()
    taken = network.log_probs(batch.observations)[torch.arange(64), batch.actions]
    gradient = flatten(
        torch.autograd.grad((taken * advantages).mean(), network.policy_parameters())
    )
    direction = torch.linalg.solve(fisher + 0.01 * torch.eye(len(fisher)), gradient)
    expected = direction * (2e-4 / (direction @ fisher @ direction)).sqrt()

    settings = {"fisher_fraction": 1, "cg_iterations": 100, "entropy_coef": 0, "max_kl": 1e-4}
    metrics = make_algorithm("trpo", network, **settings).update(batch, 0.0).metrics
    step = weights_of(network.policy_parameters()) - start
    torch.testing.assert_close(step, metrics["trpo/step_fraction"] * expected, atol=1e-7, rtol=1e-4)
    assert 0.85e-4 < metrics["trpo/kl"] <= 1e-4


@pytest.mark.parametrize("shared", [True, False])
def test_the_critic_cannot_move_the_policy_out_of_the_trust_region(shared):
    network = small_network(shared)
    batch, critic = batch_from(network), weights_of(network.critic_parameters())
    update = make_algorithm("trpo", network, critic_learning_rate=0.5).update(batch, 0.0)
    final = network.log_probs(batch.observations)
    assert final.equal(update.log_probs)
    assert 0 < bounds.kl_divergence(batch.log_probs, final).mean() <= 0.01
    assert not weights_of(network.critic_parameters()).equal(critic)


def outcome_without_a_step(**batch_changes):
    network = small_network()
    start = weights_of(network.policy_parameters())
    trpo = make_algorithm("trpo", network, entropy_coef=0)
    metrics = trpo.update(batch_from(network, **batch_changes), 0.0).metrics
    assert weights_of(network.policy_parameters()).equal(start)
    return metrics


def test_a_zero_gradient_is_skipped():
    assert outcome_without_a_step(advantages=torch.ones(64).double())["trpo/skipped"] == 1


def test_negative_curvature_is_skipped(monkeypatch):
    monkeypatch.setattr(trpo_module, "fisher_product", lambda *_: torch.neg)
    assert outcome_without_a_step()["trpo/skipped"] == 1


def test_a_failed_line_search_leaves_the_weights_bit_identical(monkeypatch):
    uphill = trpo_module.TRPO._gradient
    monkeypatch.setattr(trpo_module.TRPO, "_gradient", lambda *arguments: -uphill(*arguments))
    metrics = outcome_without_a_step()
    assert (metrics["trpo/backtracks"], metrics["trpo/step_fraction"]) == (10, 0)
