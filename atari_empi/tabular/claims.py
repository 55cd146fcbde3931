"""Each result of the paper, as a comparison between exact quantities and `bounds.py`."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from atari_empi import bounds
from atari_empi.tabular.baselines import trust_region_step
from atari_empi.tabular.cases import Cases

# Values are up to 1/(1−γ) in size, and solving for them loses as much precision again.
_ROUNDING = 1e-12


class Margin(NamedTuple):
    """By how much a claim holds in each case; it is violated where this is negative."""

    amount: Tensor
    penalty: Tensor | None = None
    """What an inequality gave away to be safe. None for an equality."""


def _equal(left: Tensor, right: Tensor | float) -> Margin:
    difference = (left - right).abs()
    return Margin(-difference.view(len(difference), -1).amax(-1))


def _at_most(value: Tensor, bound: Tensor) -> Margin:
    return Margin(bound - value, bound)


def _improves_by(case: Cases, bound: Tensor, surrogate: Tensor) -> Margin:
    return Margin(case.change - bound, surrogate / (1 - case.gamma) - bound)


def equation_1(case: Cases) -> Margin:
    mean_reward = case.expect(case.old.mean(case.mdp.mean_rewards))
    return _equal(case.old.expected_return, mean_reward / (1 - case.gamma))


def lemma_1(case: Cases) -> Margin:
    at_start = bounds.expectation(case.f, case.mdp.start)
    one_step_on = case.expect(case.old.mean(case.mdp.next_mean(case.f)))
    return _equal((1 - case.gamma) * at_start + case.gamma * one_step_on, case.expect(case.f))


def equation_4(case: Cases) -> Margin:
    at_start = bounds.expectation(case.f, case.mdp.start)
    mean_error = case.expect(case.old.mean(case.mdp.td_errors(case.f)))
    return _equal(case.old.expected_return, at_start + mean_error / (1 - case.gamma))


def equation_5(case: Cases) -> Margin:
    old, new = case.old, case.new
    difference = old.visits.unsqueeze(-2) @ (new.state_transitions - old.state_transitions)
    return _equal(new.visits - old.visits, case.gamma * (difference @ new.resolvent).squeeze(-2))


def lemma_2(case: Cases) -> Margin:
    surrogate, epsilon = case.surrogate_and_epsilon(case.f)
    bound = bounds.lower_bound_from_shift(surrogate, epsilon, case.shift, case.gamma)
    return _improves_by(case, bound, surrogate)


def remark(case: Cases) -> Margin:
    return _equal(lemma_2(dataclasses.replace(case, f=case.new.values)).amount, 0)


def lemma_3(case: Cases) -> Margin:
    return _at_most(case.shift, bounds.shift_bound(case.tv, case.gamma))


def theorem_1(case: Cases) -> Margin:
    surrogate, epsilon = case.surrogate_and_epsilon(case.f)
    bound = bounds.lower_bound(surrogate, epsilon, case.tv, case.gamma)
    return _improves_by(case, bound, surrogate)


def corollary_1(case: Cases) -> Margin:
    return theorem_1(dataclasses.replace(case, f=case.old.values))


def corollary_2(case: Cases) -> Margin:
    _, epsilon = case.surrogate_and_epsilon(case.old.values)
    gains = case.gains(case.old.advantages + case.advantage_errors)
    error = case.advantage_errors.abs().amax(-1)
    bound = bounds.lower_bound_with_error(
        gains, case.state_tv, case.old.visits, epsilon, error, case.gamma
    )
    return _improves_by(case, bound, case.expect(gains))


def tight_at_no_change(case: Cases) -> Margin:
    unchanged = dataclasses.replace(case, new=case.old)
    claims = (lemma_2, theorem_1, corollary_1, corollary_2)
    return _equal(torch.stack([claim(unchanged).amount for claim in claims], -1), 0)


def equation_14(case: Cases) -> Margin:
    return _at_most(case.tv, bounds.tv_bound_from_kl(case.kl))


def corollary_3(case: Cases) -> Margin:
    """On those of the steps that have L ≥ 0, with δ at their own KL."""
    surrogate, epsilon = case.surrogate_and_epsilon(case.old.values)
    loss = bounds.trust_region_degradation(case.kl, epsilon, case.gamma)
    return _at_most(-case.change[surrogate >= 0], loss[surrogate >= 0])


def corollary_3_on_trpo_steps(case: Cases, tied: bool = False) -> Margin:
    radius = torch.logspace(-4, 0, len(case.f), dtype=torch.float64)
    new = case.mdp.evaluate(trust_region_step(case.old, radius, tied))
    step = dataclasses.replace(case, new=new)
    _, epsilon = step.surrogate_and_epsilon(case.old.values)
    return _at_most(-step.change, bounds.trust_region_degradation(radius, epsilon, case.gamma))


def corollary_3_on_tied_steps(case: Cases) -> Margin:
    """A free step improves every state, so only one that must serve them all can lose return."""
    blind = case.mdp.evaluate(case.old.policy[:, :1].expand_as(case.old.policy))
    return corollary_3_on_trpo_steps(dataclasses.replace(case, old=blind), tied=True)


def span_form(case: Cases) -> Margin:
    gains = case.gains(case.old.advantages)
    span, surrogate = gains.amax(-1) - gains.amin(-1), case.expect(gains)
    bound = bounds.span_lower_bound(surrogate, span, case.tv, case.gamma)
    return _improves_by(case, bound, surrogate)


def max_divergence(case: Cases) -> Margin:
    surrogate = case.expect(case.gains(case.old.advantages))
    largest = case.old.advantages.abs().amax((-2, -1))
    bound = bounds.max_tv_lower_bound(surrogate, largest, case.state_tv.amax(-1), case.gamma)
    return _improves_by(case, bound, surrogate)


def mixture(case: Cases) -> Margin:
    """Queeney et al. (2021): states from earlier policies' visits, and TV from those policies.

    A neighbouring case's policy, and a step toward it, stand for the earlier ones.
    """
    _, epsilon = case.surrogate_and_epsilon(case.old.values)
    gains, other = case.gains(case.old.advantages), case.old.policy.roll(1, 0)
    surrogate = tv = torch.zeros_like(epsilon)
    for share, distance in [(0.5, 0), (0.3, 0.1), (0.2, 1)]:
        earlier = case.mdp.evaluate(case.old.policy.lerp(other, distance))
        from_there = dataclasses.replace(case, old=earlier)
        surrogate, tv = surrogate + share * from_there.expect(gains), tv + share * from_there.tv
    return _improves_by(case, bounds.lower_bound(surrogate, epsilon, tv, case.gamma), surrogate)


def visit_kl(case: Cases) -> Margin:
    # Solving for the visits leaves rounding errors in the states that neither policy reaches.
    old, new = (each.visits.clamp(min=_ROUNDING**2).log() for each in (case.old, case.new))
    return _at_most(bounds.kl_divergence(old, new), bounds.visit_kl_bound(case.kl, case.gamma))


def hellinger_shift(case: Cases) -> Margin:
    old, new = (each.visits.clamp(min=0).sqrt() for each in (case.old, case.new))
    bound = bounds.hellinger_shift_bound(case.kl, case.gamma)
    return _at_most((new - old).square().sum(-1), bound.square())


def hellinger(case: Cases) -> Margin:
    gains = case.gains(case.old.advantages)
    old_rms, new_rms = (bounds.root_mean_square(gains, p.visits) for p in (case.old, case.new))
    surrogate = case.expect(gains)
    bound = bounds.hellinger_lower_bound(surrogate, old_rms, new_rms, case.kl, case.gamma)
    return _improves_by(case, bound, surrogate)


CLAIMS: dict[str, Callable[[Cases], Margin]] = {
    "Eq. 1": equation_1,
    "Lemma 1": lemma_1,
    "Eq. 4": equation_4,
    "Eq. 5": equation_5,
    "Lemma 2": lemma_2,
    "Remark": remark,
    "Lemma 3": lemma_3,
    "Theorem 1": theorem_1,
    "Corollary 1": corollary_1,
    "Corollary 2": corollary_2,
    "Tight at no change": tight_at_no_change,
    "Eq. 14": equation_14,
    "Corollary 3": corollary_3,
    "Corollary 3, TRPO steps": corollary_3_on_trpo_steps,
    "Corollary 3, TRPO with tied states": corollary_3_on_tied_steps,
    "Span form": span_form,
    "Max-divergence bound": max_divergence,
    "Mixture of earlier policies": mixture,
    "KL of the visits": visit_kl,
    "Hellinger distance of the visits": hellinger_shift,
    "Hellinger bound": hellinger,
}


class Verdict(NamedTuple):
    result: str
    cases: int
    violations: int
    least_slack: float
    """For an inequality, the smallest share of its penalty that was not needed. For an equality,
    minus the largest error."""


def check(result: str, all_cases: Iterable[Cases]) -> Verdict:
    count = violations = 0
    slacks = []
    for cases in all_cases:
        amount, penalty = CLAIMS[result](cases)
        rounding = _ROUNDING / (1 - cases.gamma) ** 2
        count += len(amount)
        violations += int((~(amount >= -rounding)).sum())  # a NaN is a violation too
        slacks.append(amount if penalty is None else (amount / penalty)[penalty > 1000 * rounding])
    return Verdict(result, count, violations, min(torch.cat(slacks).tolist(), default=torch.nan))


def looseness(result: str, all_cases: Iterable[Cases]) -> Tensor:
    """In each case, a lower bound's penalty as a multiple of Corollary 1's."""
    ratios = []
    for cases in all_cases:
        other, papers = CLAIMS[result](cases).penalty, corollary_1(cases).penalty
        assert other is not None and papers is not None
        ratios.append((other / papers)[papers > _ROUNDING])
    return torch.cat(ratios)
