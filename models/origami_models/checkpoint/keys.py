"""`[keys]` in `policy.toml`: where an openpi client's observation holds each input."""

from typing import Annotated, Literal

from ..errors import InputError
from ..tables import OneOrMore, Table


class Keys(Table):
    """Each key is described in docs/serving.md."""

    cameras: dict[str, str] = {}
    state: Annotated[list[str], OneOrMore] = ["observation/state"]
    tactile: Annotated[list[str], OneOrMore] = ["observation/tactile"]
    torque: Annotated[list[str], OneOrMore] = ["observation/state/joint_torque"]
    convention: Literal["aloha"] | None = None

    def for_runtime(self, cameras: list[str], masked: list[str]) -> dict[str, object]:
        if unknown := set(self.cameras) - set(cameras):
            raise InputError(f"`keys.cameras` names {sorted(unknown)}, but `cameras` does not")
        seen = [name for name in cameras if name not in masked]
        return {
            "cameras": [self.cameras.get(name, f"observation/image/{name}") for name in seen],
            "state": self.state,
            "tactile": self.tactile,
            "torque": self.torque,
            "convention": self.convention,
        }
