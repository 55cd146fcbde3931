"""What Stable-Baselines3 and CleanRL call our settings, for the message that points to ours."""

_THEIR_NAMES = {
    "rollout-steps": "n-steps num-steps",
    "envs": "n-envs num-envs",
    "steps": "n-timesteps total-timesteps timesteps",
    "game": "env env-id",
    "minibatch-size": "batch-size num-minibatches",
    "epochs": "n-epochs update-epochs",
    "learning-rate": "lr",
    "entropy-coef": "ent-coef",
    "value-coef": "vf-coef",
    "clip": "clip-range clip-coef",
    "max-kl": "target-kl",
    "cg-iterations": "cg-max-steps",
    "critic-passes": "n-critic-updates",
    "line-search-steps": "line-search-max-iter",
    "wrappers": "env-wrapper",
    "project": "wandb-project-name",
    "entity": "wandb-entity",
}
OUR_NAMES = {theirs: ours for ours, names in _THEIR_NAMES.items() for theirs in names.split()}
