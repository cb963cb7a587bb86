"""openpi's pre- and post-processing in NumPy and Pillow: an oracle independent of ours."""

import numpy as np
from PIL import Image
from sentencepiece import SentencePieceProcessor

from .checkpoints import real_tokenizer


def normalize(values, stats):
    low, high = np.array(stats["q01"]), np.array(stats["q99"])
    return (values - low) / (high - low + 1e-6) * 2 - 1


def restore(values, stats):
    low, high = np.array(stats["q01"]), np.array(stats["q99"])
    return (values[..., : len(low)] + 1) / 2 * (high - low + 1e-6) + low


def tokenize(task, normalized_state):
    tokenizer = SentencePieceProcessor(model_file=real_tokenizer())
    task = task.strip().replace("_", " ").replace("\n", " ")
    if normalized_state is None:
        return tokenizer.encode(task, add_bos=True) + tokenizer.encode("\n")
    bins = np.digitize(normalized_state, np.linspace(-1, 1, 257)[:-1]) - 1
    text = f"Task: {task}, State: {' '.join(map(str, bins))};\nAction: "
    return tokenizer.encode(text, add_bos=True)


def pixels(image, side, pad):
    height, width, _ = image.shape
    ratio = max(width, height) / side
    size = (int(width / ratio), int(height / ratio)) if pad else (side, side)
    square = Image.new("RGB", (side, side))
    corner = ((side - size[0]) // 2, (side - size[1]) // 2)
    # Across and then down, as openpi's Pillow 11 does. Pillow 13 reverses that for tall pictures.
    narrow = Image.fromarray(image).resize((size[0], height), Image.Resampling.BILINEAR)
    square.paste(narrow.resize(size, Image.Resampling.BILINEAR), corner)
    return np.asarray(square, np.float32) / 255 * 2 - 1
