"""LeRobot's own π0.5, shrunk if asked, with its own processors."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.pi05 import modeling_pi05 as modeling
from lerobot.policies.pi05.configuration_pi05 import PI05Config
from lerobot.policies.pi05.processor_pi05 import make_pi05_pre_post_processors
from transformers import GemmaTokenizer

from .checkpoints import random_like, real_tokenizer, statistics


class Peer:
    def __init__(self, scratch, cameras, state_values, action_values, tiny=True, **options):
        # That repository's tokenizer is set up for SigLIP; PaliGemma's adds a start token.
        tokenizer = GemmaTokenizer.from_pretrained(
            real_tokenizer("tokenizer.json").removesuffix("tokenizer.json"),
            add_bos_token=True,
            add_eos_token=False,
        )
        tokenizer.save_pretrained(scratch / "paligemma")
        inputs = {
            f"observation.images.{name}": PolicyFeature(FeatureType.VISUAL, (3, *size))
            for name, size in cameras.items()
        }
        inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (state_values,))
        self.config = PI05Config(
            input_features=inputs,
            output_features={"action": PolicyFeature(FeatureType.ACTION, (action_values,))},
            text_tokenizer_name=str(scratch / "paligemma"),
            device="cpu",
            **options,
        )
        with _shrunk(tiny):
            self.policy = modeling.PI05Policy(self.config).eval()
        generator = torch.Generator().manual_seed(0)
        for name, value in self.policy.named_parameters():
            if tiny or value.numel() < 5e6:
                value.data.copy_(random_like(name, value.shape, generator))
        self.action_stats = statistics(action_values, 2)
        stats = {"observation.state": statistics(state_values, 1), "action": self.action_stats}
        stats = {key: {k: torch.tensor(v) for k, v in s.items()} for key, s in stats.items()}
        self.before, self.after = make_pi05_pre_post_processors(self.config, stats)

    def save(self, folder):
        for part in (self.policy, self.before, self.after):
            part.save_pretrained(folder)
        return folder

    def predict(self, case, task, **chunking):
        """The tokens and the actions, in robot units, for one of `origami infer`'s inputs."""
        state = np.concatenate([case["joints"], case.get("tactile", [])], dtype=np.float32)
        batch = {"observation.state": torch.from_numpy(state), "task": task}
        for key in (key for key in case if key.startswith("image.")):
            picture = torch.from_numpy(case[key]).permute(2, 0, 1) / 255
            batch[key.replace("image.", "observation.images.")] = picture
        batch = self.before(batch)
        chunk = self.policy.predict_action_chunk(
            batch, noise=torch.from_numpy(case["noise"])[None], **chunking
        )
        present = batch["observation.language.attention_mask"].bool()
        return batch["observation.language.tokens"][present].tolist(), self.after(chunk)[0].numpy()


@contextmanager
def _shrunk(tiny):
    """LeRobot's config allows only the two released sizes."""
    if not tiny:
        yield
        return
    sizes = {
        "gemma_2b": modeling.GemmaConfig(48, 3, 80, 8, 1, 16),
        "gemma_300m": modeling.GemmaConfig(40, 3, 72, 8, 1, 16),
    }
    paligemma = modeling.PaliGemmaForConditionalGenerationWithPiGemma

    def small_paligemma(config):
        vision = config.vision_config
        vision.hidden_size, vision.intermediate_size, vision.num_hidden_layers = 32, 48, 2
        vision.projection_dim = config.projection_dim = config.hidden_size = 48
        return paligemma(config=config)

    with (
        patch.object(modeling, "get_gemma_config", sizes.get),
        patch.object(modeling, paligemma.__name__, small_paligemma),
    ):
        yield
