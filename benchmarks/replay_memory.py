"""The memory of a full replay buffer of 100,000 frames of 84 by 84 by 3, and after a resume."""

import tempfile

from contestants import antics

SETTINGS = (
    "Env.id='memory_envs:Noise-v0'",
    "Env.kwargs={'channels': 3, 'continuous': True}",
    "Env.count=8",
    "Machine.workers=0",
    "SAC.policy_network=@Cnn",
    "SAC.value_network=@Cnn",
    "SAC.frame_stack=4",
    "SAC.random_steps=1_000_000",  # No update, so that only the buffer grows.
)


def peak(root, capacity, steps):
    capacity = f"SAC.replay_capacity={capacity}"
    return antics("sac_ant", steps, *SETTINGS, capacity, root=root, every=10**9)["GB at most"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        without = peak(f"{folder}/small", 300, 10_000)
        print(f"without a buffer: {without:.2f} GB")
        for name, steps in (("filled", 105_000), ("resumed", 115_000)):
            print(f"{name}: {peak(f'{folder}/large', 100_000, steps) - without:.2f} GB more")
