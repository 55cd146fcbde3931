import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from atari_empi.advantages import generalized_advantages
from atari_empi.envs.interface import Game, Step
from atari_empi.fast.process import torch_threads
from atari_empi.networks import ActorCritic
from atari_empi.training.rollout import Collector
from tests.helpers import BrightHalf, pixel_network


class Scripted:
    """Shows `values` in turn, paying 1 a step. The last of them is the episode's final frame."""

    def __init__(self, values, truncates=False):
        self._values, self._truncates, self._time = values, truncates, 0

    @property
    def observation(self):
        return np.array([self._values[self._time]], np.float32)

    def send(self, action):
        self._time += 1

    def receive(self):
        if self._time < len(self._values) - 1:
            return Step(1.0)
        final, self._time = self.observation, 0
        return (
            Step(1.0, truncated=True, final_observation=final)
            if self._truncates
            else Step(1.0, True)
        )


def collector(envs, length, gamma, value_weight=1.0, shared=True):
    """Its network's value is the observation times `value_weight`."""
    trunks = [torch.nn.Identity() for _ in range(1 if shared else 2)]
    network = ActorCritic(3, 1, *trunks)
    torch.nn.init.constant_(network.heads["value"].weight, value_weight)
    generator = torch.Generator().manual_seed(0)
    return Collector(envs, network, generator, length=length, gamma=gamma, gae_lambda=1.0)


def test_no_filler_step_follows_a_reset():
    batch = collector([Scripted([0, 1, 2, 99])], 6, gamma=1.0, value_weight=0).collect().batch
    assert batch.returns.tolist() == [3, 2, 1, 3, 2, 1]
    assert batch.observations.flatten().tolist() == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("shared", [True, False])
def test_truncation_bootstraps_from_the_final_frame_and_termination_does_not(shared):
    envs = [Scripted([100, 10], truncates=True), Scripted([100, 10])]
    batch = collector(envs, 2, gamma=0.9, shared=shared).collect().batch
    assert batch.returns.tolist() == pytest.approx([10, 1, 10, 1])


def test_a_batch_stays_valid_after_the_next_is_collected():
    rollouts = collector([Scripted(range(9))], 3, gamma=0.9)
    first, second = rollouts.collect().batch, rollouts.collect().batch
    assert torch.cat([first.observations, second.observations]).flatten().tolist() == [*range(6)]


def test_episode_time_carries_across_batches():
    rollouts = collector([Scripted([0, 1, 2, 3])], 2, gamma=0.9)
    times = [rollouts.collect().batch.episode_steps.tolist() for _ in range(3)]
    assert times == [[0, 1], [2, 0], [1, 2]]


class Replayed(Scripted):
    def __init__(self, steps):
        super().__init__([0])
        self.send, self.receive = lambda action: None, iter(steps).__next__


def test_the_wait_for_a_reward_counts_only_once_the_game_has_paid():
    nothing, lost_life, over = Step(0.0), Step(0.0, True), Step(1.0, True, game=Game(1, 9, False))
    script = [nothing, lost_life, Step(-1.0), nothing, nothing, lost_life, nothing, over]
    rollouts = collector([Replayed(script * 2), Replayed([Step(1.0), *[nothing] * 9])], 5, 0.9)
    waits = torch.cat([rollouts.collect().batch.idle_steps for _ in range(2)]).view(-1, 2)
    assert waits.T.tolist() == [[-1, -1, -1, 0, 1, 2, 0, 1, -1, -1], [*range(-1, 9)]]


def test_actions_follow_the_policy():
    rollouts = collector([Scripted([0, 0]) for _ in range(50)], 100, gamma=0.9)
    rollouts._network.heads["policy"].bias.data = torch.tensor([0.7, 0.2, 0.1]).log()
    shares = rollouts.collect().batch.actions.bincount() / 5000
    assert shares.tolist() == pytest.approx([0.7, 0.2, 0.1], abs=0.02)


@pytest.mark.parametrize("shared", [True, False])
def test_each_row_holds_the_networks_answer_to_its_own_observation(shared):
    rollouts = collector([Scripted([i, i + 10, i + 20, 0]) for i in range(4)], 5, 0.9, 2.0, shared)
    torch.nn.init.normal_(rollouts._network.heads["policy"].weight)
    batch = rollouts.collect().batch
    expected = rollouts._network(batch.observations)
    torch.testing.assert_close((batch.log_probs, batch.values), expected)
    assert not (batch.log_probs.requires_grad or batch.values.requires_grad)


def test_gae_is_the_explicit_sum():
    errors, ended = torch.randn(9, 4, dtype=torch.float64), torch.rand(9, 4) < 0.3
    expected = torch.zeros_like(errors)
    for time, env in np.ndindex(9, 4):
        for later in range(time, 9):
            expected[time, env] += (0.9 * 0.8) ** (later - time) * errors[later, env]
            if ended[later, env]:
                break
    torch.testing.assert_close(generalized_advantages(errors, ended, 0.9, 0.8), expected)
    assert generalized_advantages(errors, ended, 0.9, 0.0).equal(errors)


def pixel_batch(threads, length):
    torch.manual_seed(0)
    network = pixel_network(actions=2)
    envs, generator = [BrightHalf(i) for i in range(8)], torch.Generator().manual_seed(0)
    with torch_threads(threads):
        rollouts = Collector(envs, network, generator, length=length, gamma=0.9, gae_lambda=0.9)
        return rollouts.collect().batch


def test_frames_are_never_widened():
    assert pixel_batch(1, 128).observations.untyped_storage().nbytes() == 28_901_376


def test_acting_in_two_halves_gives_the_same_batch():
    whole, halves = pixel_batch(1, 6), pixel_batch(2, 6)
    assert whole.observations.equal(halves.observations)
    assert whole.actions.equal(halves.actions)
    torch.testing.assert_close(whole.advantages, halves.advantages)


def test_a_captured_acting_step_follows_later_weights():
    """A trace, like a CUDA graph, replays the operations on the tensors that it first saw."""
    traces = []

    def capture(function):
        def replay(*inputs):
            if not traces:
                function(*inputs)
                traces.append(make_fx(lambda frames, noise: function(frames, noise))(*inputs))
            return traces[0](*inputs)

        return replay

    network, envs = pixel_network(actions=2), [BrightHalf(0)]
    options = {"length": 2, "gamma": 0.9, "gae_lambda": 0.9, "capture": capture}
    rollouts = Collector(envs, network, torch.Generator(), **options)
    rollouts.collect()
    for parameter in network.parameters():
        parameter.data.mul_(2)
    batch = rollouts.collect().batch
    torch.testing.assert_close(batch.values, network(batch.observations)[1])
