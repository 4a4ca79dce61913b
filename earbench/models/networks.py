"""From a task and a configuration to an untrained network."""

from earbench.audio.types import Task
from earbench.models.dpcrn import Dpcrn, DpcrnConfig
from earbench.models.linear_echo import BLOCK
from earbench.models.vocoder import Vocoder, VocoderConfig

NetworkConfig = DpcrnConfig | VocoderConfig
Network = Dpcrn | Vocoder


def build_network(task: Task, config: NetworkConfig) -> Network:
    if isinstance(config, VocoderConfig):
        return Vocoder(config)
    if task == "echo" and BLOCK % (config.window // 2):
        raise ValueError(f"an echo canceller's window must divide {2 * BLOCK}")
    return Dpcrn(config, signals=4 if task == "echo" else 1)
