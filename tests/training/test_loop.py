import copy
from unittest import mock

import pytest
import torch

from atari_empi import bounds, train
from atari_empi.algorithms import ALGORITHMS
from atari_empi.errors import Diverged
from atari_empi.training.loop import Trainer
from atari_empi.training.rollout import Collector
from tests.helpers import BrightHalf, make_algorithm, pixel_network, tiny


def pixel_trainer(algo, device="cpu", cuda_graphs=False, dtype=torch.float32, **settings):
    torch.manual_seed(0)
    network = pixel_network(actions=2, bf16=dtype == torch.bfloat16).to(device)
    algorithm = make_algorithm(algo, network, cuda_graphs=cuda_graphs, **settings)
    collector = Collector(
        [BrightHalf(seed) for seed in range(4)],
        network,
        algorithm.context.generator,
        length=16,
        gamma=0.99,
        gae_lambda=0.95,
        capture=algorithm.context.capture,
    )
    return Trainer(collector, algorithm, anneal_steps=6400)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_learns_a_pixel_task(algo):
    scores = (record.metrics["score/mean100"] for record in pixel_trainer(algo).run(64 * 40))
    assert next(scores) < 0.7
    assert any(score > 0.9 for score in scores)


def test_learning_goes_on_in_bf16():
    records = pixel_trainer("empi", dtype=torch.bfloat16, epochs=2).run(64 * 40)
    assert any(record.metrics["score/mean100"] > 0.8 for record in records)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_logged_divergence_is_that_of_the_final_weights(algo):
    trainer = pixel_trainer(algo)
    before = copy.deepcopy(trainer.network)
    with mock.patch.object(trainer.algorithm, "update", wraps=trainer.algorithm.update) as update:
        metrics = next(trainer.run(64)).metrics
    frames = update.call_args.args[0].observations
    tv = bounds.total_variation(before.log_probs(frames), trainer.network.log_probs(frames))
    assert metrics["policy/tv_max"] == pytest.approx(tv.max().item(), abs=1e-6)
    assert metrics["policy/tv_max"] > 1e-3


def test_records_anneal_and_judge_the_previous_update():
    first, second = (record.metrics for record in pixel_trainer("ppo").run(100))
    assert (first["steps"], second["steps"]) == (64, 128)
    assert "bound/holdout_gain" not in first
    assert second["bound/holdout_gain"] != 0
    assert first["optimizer/learning_rate"] == 2.5e-4
    assert second["optimizer/learning_rate"] == pytest.approx(2.5e-4 * 0.99)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_non_finite_loss_stops_training_with_its_cause(algo):
    trainer = pixel_trainer(algo)
    trainer.network.heads["value"].bias.data.fill_(torch.inf)
    with pytest.raises(Diverged, match=r"iteration 1: .* is (nan|inf)"):
        next(trainer.run(64))


@pytest.mark.cuda
@pytest.mark.parametrize("cuda_graphs", [False, True])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_cuda_agrees_with_the_cpu(algo, cuda_graphs):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        on_gpu = list(pixel_trainer(algo, "cuda", cuda_graphs).run(128))
    for expected, actual in zip(pixel_trainer(algo).run(128), on_gpu, strict=True):
        for key in ("score/mean100", "loss/value", "policy/tv", "bound/surrogate"):
            assert actual.metrics[key] == pytest.approx(expected.metrics[key], rel=0.05)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_default_network_and_precision_train(tmp_path, algo, device):
    settings = tiny(algo=algo, device=device, network="nature", cuda_graphs=True)
    metrics = train(tmp_path, **settings).last_metrics()
    assert metrics["policy/tv"] > 0
    assert metrics["bound/holdout_ratio"] == pytest.approx(1, abs=0.06)


@pytest.mark.cuda
@pytest.mark.parametrize(("source", "target"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_state_moves_between_devices(source, target):
    first, second = pixel_trainer("empi", source), pixel_trainer("empi", target)
    next(first.run(64))
    second.load_state_dict(first.state_dict())
    assert next(second.run(128)).metrics["iteration"] == 2
