import pytest

from atari_empi import bounds
from atari_empi.tabular.cases import random_cases, tight_cases
from atari_empi.tabular.claims import CLAIMS, check, looseness

INEQUALITIES = {
    "Lemma 2": "lower_bound_from_shift",
    "Theorem 1": "lower_bound",
    "Corollary 1": "lower_bound",
    "Corollary 2": "lower_bound_with_error",
    "Span form": "span_lower_bound",
    "Max-divergence bound": "max_tv_lower_bound",
    "Lemma 3": "shift_bound",
    "Corollary 3": "trust_region_degradation",
}
HELLINGER = {
    "KL of the visits": "visit_kl_bound",
    "Hellinger distance of the visits": "hellinger_shift_bound",
    "Hellinger bound": "hellinger_lower_bound",
}


def test_nothing_is_violated_in_ten_thousand_random_cases():
    cases = list(random_cases(10_000, seed=1))
    verdicts = [check(result, cases) for result in CLAIMS]
    assert [verdict for verdict in verdicts if verdict.violations] == []
    assert min(verdict.cases for verdict in verdicts) > 4000
    assert looseness("Max-divergence bound", cases).min() >= 1 - 1e-6
    assert looseness("Hellinger bound", [c for c in cases if c.gamma == 0.99]).median() < 0.2


@pytest.mark.parametrize("result", [*INEQUALITIES, *HELLINGER, "Eq. 14"])
def test_the_constructed_cases_come_close_to_each_bound(result):
    verdict = check(result, tight_cases())
    assert verdict.violations == 0
    assert verdict.least_slack < (0.07 if result == "Corollary 3" else 0.002)


@pytest.mark.parametrize("result", INEQUALITIES | HELLINGER)
def test_a_dropped_horizon_factor_is_caught(result, monkeypatch):
    right = getattr(bounds, (INEQUALITIES | HELLINGER)[result])
    monkeypatch.setattr(bounds, right.__name__, lambda *args: right(*args) * (1 - args[-1]))
    assert check(result, [*random_cases(500, seed=0), *tight_cases()]).violations > 0


@pytest.mark.parametrize("result", [name for name in INEQUALITIES if name != "Lemma 2"])
def test_a_horizon_factor_dropped_from_the_penalty_alone_is_caught(result, monkeypatch):
    monkeypatch.setattr(bounds, "penalty_coefficient", lambda gamma: 2 * gamma)
    assert check(result, tight_cases()).violations > 0


def test_a_halved_constant_in_lemma_3_is_caught(monkeypatch):
    monkeypatch.setattr(bounds, "penalty_coefficient", lambda gamma: gamma / (1 - gamma))
    assert check("Lemma 3", tight_cases()).violations > 0


@pytest.mark.parametrize("result", HELLINGER)
def test_a_halved_constant_in_the_kl_lemma_is_caught(result, monkeypatch):
    monkeypatch.setattr(bounds, "visit_kl_bound", lambda kl, gamma: gamma / (1 - gamma) * kl / 2)
    assert check(result, tight_cases()).violations > 0


def test_a_halved_cap_on_the_hellinger_distance_is_caught(monkeypatch):
    right = bounds.hellinger_shift_bound
    monkeypatch.setattr(bounds, right.__name__, lambda *args: right(*args).clamp(max=1))
    assert check("Hellinger distance of the visits", tight_cases()).violations > 0


@pytest.mark.parametrize(("old_share", "new_share"), [(0.5, 0.5), (0, 1), (1, 0.5)])
def test_a_shrunken_term_of_the_hellinger_bound_is_caught(old_share, new_share, monkeypatch):
    right = bounds.hellinger_lower_bound

    def wrong(surrogate, old_rms, new_rms, kl, gamma):
        return right(surrogate, old_share * old_rms, new_share * new_rms, kl, gamma)

    monkeypatch.setattr(bounds, right.__name__, wrong)
    assert check("Hellinger bound", tight_cases()).violations > 0


def test_trust_region_steps_with_tied_states_can_lose_return(monkeypatch):
    monkeypatch.setattr(bounds, "trust_region_degradation", lambda kl, *_: 0 * kl)
    assert check("Corollary 3, TRPO with tied states", random_cases(2000, seed=0)).violations > 0


def test_a_dropped_advantage_error_is_caught(monkeypatch):
    right = bounds.lower_bound_with_error
    monkeypatch.setattr(bounds, right.__name__, lambda *args: right(*args[:4], 0.0, args[5]))
    assert check("Corollary 2", tight_cases()).violations > 0


def test_under_a_mixture_the_distance_from_todays_policy_is_not_enough(monkeypatch):
    cases, right = list(random_cases(2000, seed=0)), bounds.lower_bound
    violations = 0
    for case in cases:
        monkeypatch.setattr(
            bounds,
            "lower_bound",
            lambda gain, eps, _, gamma, tv=case.tv: right(gain, eps, tv, gamma),
        )
        violations += check("Mixture of earlier policies", [case]).violations
    assert violations > 0
