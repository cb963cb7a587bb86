"""Tokenises ahead of time, so that the robot needs a small table instead of a tokenizer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from ..errors import InputError
from ..files import reading
from .pieces import describe_tokenizer

# A state value's bin; -1 is for values below the lowest edge.
_BINS = range(-1, 256)
_ENDING = ";\nAction: "
# The tokens by which a free prompt may exceed the exported ones, unless a limit is stated.
_ROOM_FOR_ANY_PROMPT = 64


@dataclass(frozen=True)
class Prompt:
    """One task's tokens, before and after the state's."""

    text: str
    head: list[int]
    tail: list[int]
    # For a policy conditioned on advantages, `head` says that it is positive. These are the others.
    negative_head: list[int] | None = None
    unlabelled_head: list[int] | None = None

    def heads(self) -> list[list[int]]:
        return [head for head in (self.head, self.negative_head, self.unlabelled_head) if head]


@dataclass(frozen=True)
class TokenTable:
    prompts: list[Prompt]
    # The tokens of each bin, from -1 up. Empty where the prompt holds no state.
    values: list[list[int]]
    # Every token that can occur, in ascending order: the embedding rows that a bundle keeps.
    vocabulary: list[int]
    # Kept only for a bundle that takes any prompt.
    tokenizer: dict[str, object] | None = None

    def longest(self, state_values: int) -> int:
        per_value = max(map(len, self.values), default=0)
        text = max(len(head) + len(p.tail) for p in self.prompts for head in p.heads())
        return text + state_values * per_value + (_ROOM_FOR_ANY_PROMPT if self.tokenizer else 0)


def build_table(tokenizer: Path, tasks: list[str], with_state: bool, labelled: bool) -> TokenTable:
    encode, start = _open(tokenizer)
    values, tail = _state_tokens(encode, tasks[0]) if with_state else ([], encode("\n"))

    def checked_opening(task: str, bins: Iterable[int]) -> list[int]:
        """The table is right only if no piece spans two values, or a value and its surroundings."""
        tokens = encode(_opening(task))
        for value in bins:
            whole = encode(f"{_opening(task)} {value} {value}{_ENDING}")
            if whole != tokens + 2 * values[_BINS.index(value)] + tail:
                raise InputError(f"{tokenizer} merges the state value {value} with its neighbours")
        return tokens

    def head(task: str) -> list[int]:
        return [start, *(checked_opening(task, [0]) if with_state else encode(_clean(task)))]

    # Every task's opening ends in the same words, so one of them is tried with every value.
    if with_state:
        checked_opening(tasks[0], _BINS)
    prompts = []
    for task in dict.fromkeys(tasks):
        if not _clean(task):
            raise InputError("a prompt is empty")
        if labelled:
            good, bad = (head(f"{task}\nAdvantage: {label}") for label in ("positive", "negative"))
            if good == bad:
                raise InputError(
                    f"{tokenizer} gives `positive` and `negative` the same tokens, so a policy "
                    "could not read its advantage label: add both words, each after a space"
                )
            prompts.append(Prompt(task, good, tail, bad, head(task)))
        else:
            prompts.append(Prompt(task, head(task), tail))
    used = [*values, tail, *(tokens for prompt in prompts for tokens in prompt.heads())]
    return TokenTable(prompts, values, sorted({token for tokens in used for token in tokens}))


def with_any_prompt(table: TokenTable, tokenizer: Path, embedding_rows: int) -> TokenTable:
    whole = list(range(max(embedding_rows, table.vocabulary[-1] + 1)))
    described = describe_tokenizer(tokenizer, *_open(tokenizer))
    return TokenTable(table.prompts, table.values, whole, described)


def _state_tokens(
    encode: Callable[[str], list[int]], task: str
) -> tuple[list[list[int]], list[int]]:
    """The tokens of each bin, and those after the state, as they come out within a prompt."""
    opening = len(encode(_opening(task)))
    values = [encode(f"{_opening(task)} {value}")[opening:] for value in _BINS]
    return values, encode(f"{_opening(task)} 0{_ENDING}")[opening + len(values[_BINS.index(0)]) :]


def _clean(task: str) -> str:
    return task.strip().replace("_", " ").replace("\n", " ")


def _opening(task: str) -> str:
    return f"Task: {_clean(task)}, State:"


def _open(path: Path) -> tuple[Callable[[str], list[int]], int]:
    """The encoder and its start token, from SentencePiece's file or Hugging Face's."""
    with reading(path):
        data = path.read_bytes()
    if path.suffix == ".json":
        with reading(path):
            fast = Tokenizer.from_buffer(data)
        fast.no_padding()
        fast.no_truncation()
        start = fast.token_to_id("<bos>")
        if start is None:
            raise InputError(f"{path} has no <bos> token")
        return lambda text: fast.encode(text, add_special_tokens=False).ids, start
    pieces = SentencePieceProcessor()
    try:
        pieces.load_from_serialized_proto(data)
    except RuntimeError as error:
        raise InputError(f"{path} is not a SentencePiece tokenizer") from error
    return pieces.encode, pieces.bos_id()
